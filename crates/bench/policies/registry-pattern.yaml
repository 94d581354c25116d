apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: registry-pattern }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: not-the-system
      expression: >-
        request.namespace != 'kube-system'
  variables:
    - name: containers
      expression: >-
        object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - expression: >-
        variables.containers.all(c, c.image.matches('^(eu|us)\\.images\\.corp/[a-z]+:v[0-9]+$'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: registry-pattern }
spec:
  policyName: registry-pattern
  validationActions: [Deny]
