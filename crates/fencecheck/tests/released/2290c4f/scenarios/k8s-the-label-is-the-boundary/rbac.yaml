# Alice and Bob have the same ordinary RBAC in the same namespaces, so a grant is the only difference between them.
apiVersion: v1
kind: Namespace
metadata: { name: shop }
---
apiVersion: v1
kind: Namespace
metadata: { name: edge }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: deployer }
rules:
  - { apiGroups: ["*"], resources: ["*"], verbs: [get, list] }
  - apiGroups: ["", apps]
    resources: [configmaps, services, services/status, deployments]
    verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: deployers, namespace: shop }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deployer }
subjects:
  - { kind: ServiceAccount, namespace: accounts, name: alice }
  - { kind: ServiceAccount, namespace: accounts, name: bob }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: deployers, namespace: edge }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deployer }
subjects:
  - { kind: ServiceAccount, namespace: accounts, name: alice }
  - { kind: ServiceAccount, namespace: accounts, name: bob }
