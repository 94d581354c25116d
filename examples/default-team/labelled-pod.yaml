apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: { team: shop }
spec:
  schedulerName: none
  containers: [{ name: main, image: "registry.example.com/web:1.0" }]
