# This policy has holes, for `fencecheck review` to find.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-privileged
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))
      message: No container may be privileged.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-privileged
spec:
  policyName: no-privileged
  validationActions: [Deny]
