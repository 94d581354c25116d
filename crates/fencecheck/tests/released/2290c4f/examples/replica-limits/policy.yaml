apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: replica-limit
spec:
  paramKind: { apiVersion: v1, kind: ConfigMap }
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, deployments/scale]
        operations: [CREATE, UPDATE]
  validations:
    - expression: object.spec.?replicas.orValue(0) <= int(params.data.most)
      messageExpression: "'At most ' + params.data.most + ' replicas are allowed here.'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: replica-limit-test
spec:
  policyName: replica-limit
  validationActions: [Deny]
  paramRef: { name: test, namespace: default, parameterNotFoundAction: Deny }
  matchResources:
    namespaceSelector:
      matchLabels: { tier: test }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: replica-limit-production
spec:
  policyName: replica-limit
  validationActions: [Deny]
  paramRef: { name: production, namespace: default, parameterNotFoundAction: Deny }
  matchResources:
    namespaceSelector:
      matchLabels: { tier: production }
