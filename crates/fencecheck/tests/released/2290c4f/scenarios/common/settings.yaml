apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
  labels: { tofu-estate: app }
data:
  mode: closed
