apiVersion: v1
kind: ConfigMap
metadata:
  name: router
  namespace: edge
data:
  upstream: web.shop
