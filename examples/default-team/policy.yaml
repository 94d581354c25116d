# Gives each new Pod the team of its namespace, unless it names its own.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: { name: default-team }
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    namespaceSelector:
      matchExpressions: [{ key: team, operator: Exists }]
  matchConditions:
    - name: has-no-team
      expression: "!object.metadata.?labels.team.hasValue()"
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{metadata: Object.metadata{labels: {"team": namespaceObject.metadata.labels.team}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: { name: default-team }
spec: { policyName: default-team }
