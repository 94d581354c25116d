apiVersion: v1
kind: Pod
metadata:
  name: bare
  namespace: shop
  labels: { tofu-estate: app, role: bare }
spec:
  # No scheduler has this name, so the Pod stays pending on every kind of cluster.
  schedulerName: none
  containers:
    - { name: main, image: "registry.example.com/web:1.0" }
