# Objects of estate app that no workload owns.
apiVersion: apps/v1
kind: ReplicaSet
metadata: { name: spare, namespace: shop, labels: { tofu-estate: app, role: spare } }
spec:
  replicas: 0
  selector: { matchLabels: { role: spare } }
  template:
    metadata: { labels: { role: spare } }
    spec: { containers: [{ name: main, image: "registry.example.com/web:1.0" }] }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: data-store-0, namespace: shop, labels: { tofu-estate: app } }
spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
