apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: claim-sizes }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE] }
  validations:
    - expression: >-
        quantity(object.spec.resources.requests.storage).isLessThan(quantity('100Gi'))
    - expression: >-
        object.spec.?storageClassName.orValue('') in ['standard', 'fast']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: claim-sizes }
spec:
  policyName: claim-sizes
  validationActions: [Deny]
