apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: external-ips }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        !has(object.spec.externalIPs) || object.spec.externalIPs.all(ip, ip in ['203.0.113.7'])
    - expression: >-
        object.spec.ports.all(p, p.port != 22)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: external-ips }
spec:
  policyName: external-ips
  validationActions: [Audit]
