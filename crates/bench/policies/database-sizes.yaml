apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: database-sizes }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [data.example.com], apiVersions: [v1], resources: [databases], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.storageGb <= 500
    - expression: >-
        object.spec.tier != 'production' || object.spec.?backups.?enabled.orValue(false)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: database-sizes }
spec:
  policyName: database-sizes
  validationActions: [Deny]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: databases.data.example.com }
spec:
  group: data.example.com
  scope: Namespaced
  names: { kind: Database, plural: databases }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [engine, storageGb, tier]
              properties:
                engine: { type: string, pattern: "^(postgres|mysql)-[0-9]+$" }
                storageGb: { type: integer, minimum: 10 }
                tier: { type: string, enum: [test, production] }
                backups: { type: object, properties: { enabled: { type: boolean } } }
