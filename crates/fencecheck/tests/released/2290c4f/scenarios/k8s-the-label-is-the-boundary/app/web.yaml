apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: { role: web }
  template:
    metadata:
      # The ReplicaSet and the Pods get the label too. They have owners, so they belong to no estate.
      labels: { role: web, tofu-estate: app }
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: registry.example.com/web:1.0
