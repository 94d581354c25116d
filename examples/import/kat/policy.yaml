apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: owner }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: object.metadata.?labels.owner.hasValue()
      message: A Pod needs an owner label.
    - expression: oldObject == null || object.metadata.?labels.owner == oldObject.metadata.?labels.owner
      message: The owner cannot change.
