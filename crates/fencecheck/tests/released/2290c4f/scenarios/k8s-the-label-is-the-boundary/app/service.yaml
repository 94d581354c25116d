apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector: { role: web }
  ports:
    - port: 80
