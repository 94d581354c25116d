# A grant: lets one ServiceAccount change the objects of one estate.
#
# Fill in the three capitalised words and apply the result, as a cluster admin:
#
#   sed -e s/ESTATE/app/g -e s/NAMESPACE/ci/g -e s/ACCOUNT/deployer/g estate-grant.yaml | kubectl apply -f -
#
# `estate grant` does the same, and also grants to users and groups.
#
# A grant opens the fence and nothing else. The holder still needs ordinary RBAC for each write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "estate:ESTATE"
rules:
  # No such resource is served. The fence asks the authorizer about it, and that is all.
  - apiGroups: [choudoufu.intentius.io]
    resources: [estates]
    resourceNames: ["ESTATE"]
    verbs: [use]
---
# It must be a ClusterRoleBinding: the fence's question names no namespace, so a RoleBinding has no effect.
# To hand the estate over, bind the new holder and delete this binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "estate:ESTATE:NAMESPACE:ACCOUNT"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "estate:ESTATE"
subjects:
  - kind: ServiceAccount
    namespace: "NAMESPACE"
    name: "ACCOUNT"
