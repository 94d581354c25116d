apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: no-service-links
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{spec: Object.spec{enableServiceLinks: false}}"
