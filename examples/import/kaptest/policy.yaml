apiVersion: admissionregistration.k8s.io/v1beta1
kind: ValidatingAdmissionPolicy
metadata: { name: replica-cap }
spec:
  paramKind: { apiVersion: v1, kind: ConfigMap }
  matchConditions:
    - { name: by-a-person, expression: "request.userInfo.username != 'autoscaler'" }
  validations:
    - expression: object.spec.replicas <= int(params.data.most)
