apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: capabilities }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.containers.all(c, has(c.securityContext) && has(c.securityContext.capabilities) &&
        has(c.securityContext.capabilities.drop) && 'ALL' in c.securityContext.capabilities.drop)
      message: Drop ALL.
    - expression: >-
        object.spec.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(added, added in
        ['NET_BIND_SERVICE', 'CHOWN']))
      message: That capability is not allowed.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: capabilities }
spec:
  policyName: capabilities
  validationActions: [Deny]
