apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: probes }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.spec.template.spec.containers.all(c, has(c.livenessProbe) && has(c.readinessProbe))
      message: Both probes are required.
    - expression: >-
        object.spec.template.spec.containers.all(c, !has(c.livenessProbe) || c.livenessProbe.periodSeconds <= 30)
      message: Probe at least twice a minute.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: probes }
spec:
  policyName: probes
  validationActions: [Deny]
