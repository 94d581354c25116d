apiVersion: v1
kind: ConfigMap
metadata:
  name: database
  namespace: shop
data:
  size: small
  backups: weekly
