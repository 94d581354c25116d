apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: ingress-tls }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        has(object.spec.tls) && size(object.spec.tls) > 0
    - expression: >-
        object.spec.?ingressClassName.orValue('') == 'internal' ||
        object.metadata.?annotations[?'kubernetes.io/ingress.allow-http'] == optional.of('false')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: ingress-tls }
spec:
  policyName: ingress-tls
  validationActions: [Deny]
