apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: queue-without-crd }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [queues.example.com], apiVersions: [v1beta1], resources: [topics], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.partitions > 0 && object.spec.partitions <= 64
    - expression: >-
        !has(object.spec.readers) || object.spec.readers.all(r, r.team != 'anyone')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: queue-without-crd }
spec:
  policyName: queue-without-crd
  validationActions: [Deny]
