apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: Service, metadata: { name: inside, namespace: shop }, spec: { type: ClusterIP } }
  - { apiVersion: v1, kind: Service, metadata: { name: outside, namespace: shop }, spec: { type: NodePort } }
  - { apiVersion: v1, kind: Service, metadata: { name: outside, namespace: lab }, spec: { type: NodePort } }
