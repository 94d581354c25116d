apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: ingress-hosts }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.?rules.orValue([]).all(r, has(r.host) && r.host.endsWith('.apps.corp.test') &&
        !r.host.startsWith('*'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: ingress-hosts }
spec:
  policyName: ingress-hosts
  validationActions: [Deny]
