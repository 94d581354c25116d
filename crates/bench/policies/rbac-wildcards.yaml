apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: rbac-wildcards }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [roles, clusterroles], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.?rules.orValue([]).all(r, !('*' in r.verbs))
    - expression: >-
        !object.?rules.orValue([]).exists(r, has(r.resources) && 'secrets' in r.resources && r.verbs.exists(v, v in
        ['list', 'watch']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: rbac-wildcards }
spec:
  policyName: rbac-wildcards
  validationActions: [Deny]
