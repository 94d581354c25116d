# A deliberately simpler fence, with two holes for `fencecheck probe` to find. Do not install it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: estate-boundary
spec:
  matchConstraints:
    resourceRules:
      # Hole: "*" leaves out subresources.
      - { apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE, DELETE] }
    objectSelector:
      matchExpressions: [{ key: tofu-estate, operator: Exists }]
  matchConditions:
    - name: not-the-control-plane
      expression: "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
    # Hole: an owner on either side exempts the whole write.
    - name: not-owned
      expression: "[object, oldObject].all(side, side == null || !has(side.metadata.ownerReferences))"
  variables:
    - name: before
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'tofu-estate'].orValue('')"
    - name: after
      expression: "object == null ? '' : object.metadata.?labels[?'tofu-estate'].orValue('')"
  validations:
    - expression: >-
        variables.before == '' ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(variables.before).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + variables.before + ', which the object is in'
    - expression: >-
        variables.after == '' ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(variables.after).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + variables.after + ', which the object would enter'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: estate-boundary
spec:
  policyName: estate-boundary
  validationActions: [Deny]
