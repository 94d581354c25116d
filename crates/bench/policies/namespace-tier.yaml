apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: namespace-tier }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        namespaceObject.metadata.?labels.?tier.orValue('') != 'restricted' ||
        object.spec.?automountServiceAccountToken.orValue(true) == false
    - expression: >-
        object.spec.containers.all(c, c.?env.orValue([]).all(e, !e.name.contains('PASSWORD') || has(e.valueFrom)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: namespace-tier }
spec:
  policyName: namespace-tier
  validationActions: [Deny]
