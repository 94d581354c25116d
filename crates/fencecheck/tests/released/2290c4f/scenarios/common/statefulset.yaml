apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  namespace: shop
  labels: { tofu-estate: app }
spec:
  serviceName: store
  selector:
    # A StatefulSet's volume claims get these labels, and no owner.
    matchLabels: { role: store, tofu-estate: app }
  template:
    metadata:
      labels: { role: store, tofu-estate: app }
    spec:
      schedulerName: none
      containers:
        - { name: store, image: "registry.example.com/store:1.0" }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
