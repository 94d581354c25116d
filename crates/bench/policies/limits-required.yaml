apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: limits-required }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, daemonsets, statefulsets], operations: [CREATE, UPDATE] }
      - { apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE] }
  variables:
    - name: pod
      expression: >-
        object.kind == 'Pod' ? object.spec : object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template.spec :
        object.spec.template.spec
  validations:
    - expression: >-
        variables.pod.containers.all(c, has(c.resources) && has(c.resources.limits) && has(c.resources.limits.memory)
        && has(c.resources.requests) && has(c.resources.requests.cpu))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: limits-required }
spec:
  policyName: limits-required
  validationActions: [Deny]
