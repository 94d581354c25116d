# Grants every estate to the controllers that a distribution runs under names of its own.
#
# Keep only your distribution's subjects: on another cluster, someone else could be given one of these names.
# The names come from each distribution's source and bug reports. None of these distributions was run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: estate-all
rules:
  - apiGroups: [choudoufu.intentius.io]
    resources: [estates]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: estate-all-distribution
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: estate-all
subjects:
  # OpenShift
  - { kind: ServiceAccount, namespace: openshift-infra, name: namespace-security-allocation-controller }
  # EKS
  - { kind: User, name: "eks:cloud-controller-manager" }
  - { kind: User, name: "eks:fargate-scheduler" }
  # k3s
  - { kind: User, name: "system:k3s-controller" }
  - { kind: User, name: k3s-cloud-controller-manager }
  # GKE
  - { kind: User, name: "system:controller:glbc" }
