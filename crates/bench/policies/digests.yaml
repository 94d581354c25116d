apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: digests }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
    objectSelector:
      matchExpressions: [{ key: unpinned, operator: DoesNotExist }]
  validations:
    - expression: >-
        object.spec.containers.all(c, c.image.contains('@sha256:') && c.imagePullPolicy != 'Never')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: digests }
spec:
  policyName: digests
  validationActions: [Deny]
