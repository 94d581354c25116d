apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: host-namespaces }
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
        !variables.pod.?hostNetwork.orValue(false)
    - expression: >-
        !variables.pod.?hostPID.orValue(false) && !variables.pod.?hostIPC.orValue(false)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: host-namespaces }
spec:
  policyName: host-namespaces
  validationActions: [Deny]
