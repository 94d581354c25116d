apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: { tofu-estate: app }
spec:
  replicas: 1
  selector:
    matchLabels: { role: web }
  template:
    metadata:
      labels: { role: web, tofu-estate: app }
    spec:
      schedulerName: none
      containers:
        - { name: web, image: "registry.example.com/web:1.0" }
