apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: service-types }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.type != 'NodePort'
    - expression: >-
        object.spec.type != 'LoadBalancer' || object.metadata.?annotations[?'example.com/internal'].orValue('') ==
        'true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: service-types }
spec:
  policyName: service-types
  validationActions: [Deny]
