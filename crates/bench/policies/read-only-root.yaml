apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: read-only-root }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE] }
    namespaceSelector:
      matchLabels: { environment: production }
  validations:
    - expression: >-
        object.spec.template.spec.containers.all(c, c.securityContext.readOnlyRootFilesystem == true)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: read-only-root }
spec:
  policyName: read-only-root
  validationActions: [Deny]
