apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: no-cluster-admin }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [rolebindings, clusterrolebindings], operations: [CREATE] }
  validations:
    - expression: >-
        object.roleRef.name != 'cluster-admin' || 'platform' in request.userInfo.groups
    - expression: >-
        object.?subjects.orValue([]).all(s, !(s.name in ['system:anonymous', 'system:unauthenticated']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: no-cluster-admin }
spec:
  policyName: no-cluster-admin
  validationActions: [Deny]
