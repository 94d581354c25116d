apiVersion: v1
kind: ConfigMap
metadata:
  name: firewall
  namespace: edge
data:
  open: "443"
