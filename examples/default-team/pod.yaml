apiVersion: v1
kind: Pod
metadata: { name: web }
spec:
  schedulerName: none
  containers: [{ name: main, image: "registry.example.com/web:1.0" }]
