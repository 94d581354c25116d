apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: no-node-ports }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE] }
  validations:
    - expression: object.spec.type != 'NodePort'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: no-node-ports }
spec:
  policyName: no-node-ports
  validationActions: [Deny]
  matchResources: { namespaceSelector: { matchLabels: { tier: production } } }
