apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: sysctls }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
  variables:
    - name: safe
      expression: >-
        ['kernel.shm_rmid_forced', 'net.ipv4.tcp_syncookies']
  validations:
    - expression: >-
        object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name in variables.safe)
