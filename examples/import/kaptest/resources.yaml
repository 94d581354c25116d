apiVersion: v1
kind: List
items:
  - { apiVersion: apps/v1, kind: Deployment, metadata: { name: small }, spec: { replicas: 3 } }
  - { apiVersion: apps/v1, kind: Deployment, metadata: { name: large }, spec: { replicas: 9 } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: cap }, data: { most: "5" } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: blank } }
