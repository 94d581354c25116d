apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: no-host-network
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  validations:
    - expression: "!object.spec.?hostNetwork.orValue(false)"
      message: A Pod may not use the node's network.
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata:
  name: node-agent
  namespace: default
spec:
  policyRefs: [{ name: no-host-network, kind: ValidatingPolicy }]
  matchConditions:
    - { name: its-name, expression: "object.metadata.name == 'node-agent'" }
    - { name: its-namespace, expression: "request.namespace == 'default'" }
