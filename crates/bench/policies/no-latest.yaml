apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: no-latest }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.template.spec.containers.all(c, c.image.contains(':'))
      message: An image needs a tag.
    - expression: >-
        !object.spec.template.spec.containers.exists(c, c.image.endsWith(':latest'))
      message: The tag latest is not allowed.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: no-latest }
spec:
  policyName: no-latest
  validationActions: [Deny]
