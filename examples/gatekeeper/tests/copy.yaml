apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: { name: copy, namespace: default }
spec:
  rules: [{ host: shop.example.com }]
