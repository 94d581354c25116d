apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: no-escalation }
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, daemonsets, statefulsets], operations: [CREATE, UPDATE] }
      - { apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE] }
  validations:
    - expression: >-
        object.kind != 'Pod' || object.spec.containers.all(c, has(c.securityContext) &&
        has(c.securityContext.allowPrivilegeEscalation) && c.securityContext.allowPrivilegeEscalation == false)
      message: The Pod is not allowed.
    - expression: >-
        ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'].all(kind, object.kind != kind) ||
        object.spec.template.spec.containers.all(c, has(c.securityContext) &&
        has(c.securityContext.allowPrivilegeEscalation) && c.securityContext.allowPrivilegeEscalation == false)
      message: The workload is not allowed.
    - expression: >-
        object.kind != 'CronJob' || object.spec.jobTemplate.spec.template.spec.containers.all(c,
        has(c.securityContext) && has(c.securityContext.allowPrivilegeEscalation) &&
        c.securityContext.allowPrivilegeEscalation == false)
      message: The CronJob is not allowed.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: no-escalation }
spec:
  policyName: no-escalation
  validationActions: [Deny]
