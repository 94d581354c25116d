# Alice and Bob may both edit in the namespace, and only Alice holds estate app.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: editors, namespace: shop }
roleRef: { kind: ClusterRole, name: edit }
subjects:
  - { kind: ServiceAccount, namespace: accounts, name: alice }
  - { kind: ServiceAccount, namespace: accounts, name: bob }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: estate-app }
rules: [{ apiGroups: [choudoufu.intentius.io], resources: [estates], resourceNames: [app], verbs: [use] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: estate-app }
roleRef: { kind: ClusterRole, name: estate-app }
subjects: [{ kind: ServiceAccount, namespace: accounts, name: alice }]
