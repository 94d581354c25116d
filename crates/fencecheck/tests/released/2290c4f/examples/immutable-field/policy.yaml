apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: immutable-team
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE] }
  matchConditions:
    - name: has-a-team
      expression: oldObject.metadata.?labels.team.hasValue()
  validations:
    - expression: object.metadata.?labels.team == oldObject.metadata.?labels.team
      message: The team label cannot be changed once it is set.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: immutable-team
spec:
  policyName: immutable-team
  validationActions: [Deny]
