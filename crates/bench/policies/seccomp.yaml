apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: seccomp }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.?securityContext.?seccompProfile.?type.orValue('') in ['RuntimeDefault', 'Localhost']
    - expression: >-
        object.spec.containers.filter(c, c.?securityContext.?seccompProfile.?type == optional.of('Unconfined')).size()
        == 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: seccomp }
spec:
  policyName: seccomp
  validationActions: [Deny]
