apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
  labels: { tofu-estate: app }
spec:
  selector: { role: web }
  ports:
    - port: 80
