apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: required-labels }
spec:
  paramKind: { apiVersion: v1, kind: ConfigMap }
  matchConstraints:
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE] }
      - { apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        params.data.labels.split(',').all(key, key in object.metadata.?labels.orValue({}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: required-labels }
spec:
  policyName: required-labels
  validationActions: [Deny]
  paramRef: { name: settings, namespace: default, parameterNotFoundAction: Deny }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings, namespace: default }
data: { labels: "team,cost-centre,tier" }
