# Lets Alice and Bob change and delete any namespace and any CRD, as far as RBAC decides.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: container-deleter }
rules:
  - { apiGroups: ["", apiextensions.k8s.io], resources: [namespaces, customresourcedefinitions], verbs: [get, patch, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: container-deleter }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: container-deleter }
subjects:
  - { kind: ServiceAccount, namespace: accounts, name: alice }
  - { kind: ServiceAccount, namespace: accounts, name: bob }
