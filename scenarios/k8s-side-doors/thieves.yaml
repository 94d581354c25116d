# Bob's workloads. Neither has the label, and each selects a bare object of Alice's.
apiVersion: apps/v1
kind: ReplicaSet
metadata: { name: net, namespace: shop }
spec:
  replicas: 0
  selector: { matchLabels: { role: bare } }
  template:
    metadata: { labels: { role: bare } }
    spec: { containers: [{ name: main, image: "registry.example.com/web:1.0" }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: net, namespace: shop }
spec:
  replicas: 0
  selector: { matchLabels: { role: spare } }
  template:
    metadata: { labels: { role: spare } }
    spec: { containers: [{ name: main, image: "registry.example.com/web:2.0" }] }
