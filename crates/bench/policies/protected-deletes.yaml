apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: protected-deletes }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [secrets, persistentvolumeclaims], operations: [DELETE] }
  validations:
    - expression: >-
        oldObject.metadata.?labels.?protected.orValue('') != 'true' || request.userInfo.username == 'break-glass'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: protected-deletes }
spec:
  policyName: protected-deletes
  validationActions: [Deny]
