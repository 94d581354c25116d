apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: immutable-class }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE] }
  validations:
    - expression: >-
        !has(oldObject.data) || !('region' in oldObject.data) || object.?data.?region == oldObject.data.?region
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: immutable-class }
spec:
  policyName: immutable-class
  validationActions: [Deny]
