# One of each kind that can be scaled, and what a controller could take. None has replicas, so no autoscaler acts.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: &idle { name: idle, namespace: shop, labels: { tofu-estate: app } }
    spec:
      replicas: 0
      selector: { matchLabels: { role: deployment } }
      template:
        metadata: { labels: { role: deployment } }
        spec: &pod { containers: [{ name: main, image: "registry.example.com/web:1.0" }] }
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: *idle
    spec: &set
      replicas: 0
      selector: { matchLabels: { role: set } }
      template: &template { metadata: { labels: { role: set } }, spec: *pod }
  - { apiVersion: apps/v1, kind: ReplicaSet, metadata: *idle, spec: *set }
  - { apiVersion: v1, kind: ReplicationController, metadata: *idle, spec: { replicas: 0, template: *template } }
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: { name: anchor-1234, namespace: shop, labels: { tofu-estate: app, pod-template-hash: "1234" } }
    spec: *set
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: { <<: *idle, name: data-store-7 }
    spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
