apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: label-values }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        has(object.metadata.labels) && 'example.com/stage' in object.metadata.labels &&
        object.metadata.labels['example.com/stage'] in ['dev', 'prod']
    - expression: >-
        object.metadata.?annotations.?contact.orValue('').endsWith('@example.com')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: label-values }
spec:
  policyName: label-values
  validationActions: [Deny]
