apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: limits-from-params }
spec:
  paramKind: { apiVersion: v1, kind: ConfigMap }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.containers.all(c, has(c.resources.limits) && 'cpu' in c.resources.limits &&
        quantity(c.resources.limits['cpu']).compareTo(quantity(params.data.maxCpu)) <= 0)
    - expression: >-
        object.spec.containers.all(c, !c.resources.?limits.?memory.hasValue() ||
        !quantity(c.resources.limits.memory).isGreaterThan(quantity(params.data.maxMemory)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: limits-from-params }
spec:
  policyName: limits-from-params
  validationActions: [Deny]
  paramRef: { name: settings, namespace: default, parameterNotFoundAction: Deny }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings, namespace: default }
data: { maxCpu: 750m, maxMemory: 2Gi }
