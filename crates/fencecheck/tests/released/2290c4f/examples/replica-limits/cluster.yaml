apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: Namespace, metadata: { name: staging, labels: { tier: test } } }
  - { apiVersion: v1, kind: Namespace, metadata: { name: live, labels: { tier: production } } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: test }, data: { most: "2" } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: production }, data: { most: "10" } }
