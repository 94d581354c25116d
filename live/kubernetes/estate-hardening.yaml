# Optional, beside estate-boundary.yaml: closes the ways to change an estate's object without writing to it.
#
# Most of these policies take the labelled objects in the request's namespace as their params, and run once for each.
# A policy has one kind of param, so there is one for each kind. To cover another kind, copy a policy and its binding.
# All of them fail closed, which is the default.
---
# Only a holder may scale a workload, or aim an autoscaler at it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-scale-deployments }
spec:
  paramKind: { apiVersion: apps/v1, kind: Deployment }
  matchConstraints:
    resourceRules:
      - { apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments/scale], operations: [UPDATE] }
  matchConditions:
    - name: same-name
      expression: object.spec.?scaleTargetRef.name.orValue(request.name) == params.metadata.name
    # The autoscaler takes the kind in lower case too.
    - name: same-kind
      expression: object.spec.?scaleTargetRef.kind.orValue('Deployment').lowerAscii() == 'deployment'
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    - name: not-the-autoscaler
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:kube-system:horizontal-pod-autoscaler', 'system:kube-controller-manager'])
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose deployment ' + params.metadata.name + ' this would scale.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-scale-deployments }
spec:
  policyName: estate-scale-deployments
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-scale-statefulsets }
spec:
  paramKind: { apiVersion: apps/v1, kind: StatefulSet }
  matchConstraints:
    resourceRules:
      - { apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/scale], operations: [UPDATE] }
  matchConditions:
    - name: same-name
      expression: object.spec.?scaleTargetRef.name.orValue(request.name) == params.metadata.name
    - name: same-kind
      expression: object.spec.?scaleTargetRef.kind.orValue('StatefulSet').lowerAscii() == 'statefulset'
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    - name: not-the-autoscaler
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:kube-system:horizontal-pod-autoscaler', 'system:kube-controller-manager'])
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose statefulset ' + params.metadata.name + ' this would scale.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-scale-statefulsets }
spec:
  policyName: estate-scale-statefulsets
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-scale-replicasets }
spec:
  paramKind: { apiVersion: apps/v1, kind: ReplicaSet }
  matchConstraints:
    resourceRules:
      - { apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers], operations: [CREATE, UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [replicasets/scale], operations: [UPDATE] }
  matchConditions:
    - name: same-name
      expression: object.spec.?scaleTargetRef.name.orValue(request.name) == params.metadata.name
    - name: same-kind
      expression: object.spec.?scaleTargetRef.kind.orValue('ReplicaSet').lowerAscii() == 'replicaset'
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    - name: not-the-autoscaler
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:kube-system:horizontal-pod-autoscaler', 'system:kube-controller-manager'])
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose replicaset ' + params.metadata.name + ' this would scale.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-scale-replicasets }
spec:
  policyName: estate-scale-replicasets
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-scale-replicationcontrollers }
spec:
  paramKind: { apiVersion: v1, kind: ReplicationController }
  matchConstraints:
    resourceRules:
      - { apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers], operations: [CREATE, UPDATE] }
      - { apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers/scale], operations: [UPDATE] }
  matchConditions:
    - name: same-name
      expression: object.spec.?scaleTargetRef.name.orValue(request.name) == params.metadata.name
    - name: same-kind
      expression: object.spec.?scaleTargetRef.kind.orValue('ReplicationController').lowerAscii() == 'replicationcontroller'
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    - name: not-the-autoscaler
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:kube-system:horizontal-pod-autoscaler', 'system:kube-controller-manager'])
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose replicationcontroller ' + params.metadata.name + ' this would scale.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-scale-replicationcontrollers }
spec:
  policyName: estate-scale-replicationcontrollers
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
# A controller may adopt a bare Pod or ReplicaSet only for the owner that it is named after.
# So a workload that is deleted with --cascade=orphan and created again gets its own back, and no other gets them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-adoption }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [UPDATE] }
  matchConditions:
    - name: in-an-estate
      expression: oldObject.metadata.?labels[?'tofu-estate'].hasValue() && !has(oldObject.metadata.ownerReferences)
  validations:
    - expression: >-
        object.metadata.?ownerReferences.orValue([]).all(owner,
          oldObject.metadata.?generateName.orValue('') == owner.name + '-' ||
          request.name == owner.name + '-' + oldObject.metadata.labels[?'pod-template-hash'].orValue('')) ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(oldObject.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + oldObject.metadata.labels['tofu-estate'] +
        ', and may adopt ' + oldObject.metadata.name + ' only for the owner that it is named after.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-adoption }
spec:
  policyName: estate-adoption
  validationActions: [Deny]
---
# A StatefulSet uses any claim that is named TEMPLATE-NAME-NUMBER, and can have it deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-claims }
spec:
  paramKind: { apiVersion: v1, kind: PersistentVolumeClaim }
  matchConstraints:
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: takes-the-claim
      expression: >-
        object.spec.?volumeClaimTemplates.orValue([]).exists(template, params.metadata.name ==
          template.?metadata.?name.orValue('') + '-' + object.metadata.name + '-' + params.metadata.name.find('[0-9]+$'))
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose volume claim ' + params.metadata.name + ' this StatefulSet would take.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-claims }
spec:
  policyName: estate-claims
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
# Deleting a namespace needs each estate that has an object of one of these kinds in it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-namespace-claims }
spec:
  paramKind: { apiVersion: v1, kind: PersistentVolumeClaim }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE] }
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose volume claim ' + params.metadata.name + ' would be deleted with the namespace.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-namespace-claims }
spec:
  policyName: estate-namespace-claims
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-namespace-secrets }
spec:
  paramKind: { apiVersion: v1, kind: Secret }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE] }
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose secret ' + params.metadata.name + ' would be deleted with the namespace.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-namespace-secrets }
spec:
  policyName: estate-namespace-secrets
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-namespace-configmaps }
spec:
  paramKind: { apiVersion: v1, kind: ConfigMap }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE] }
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose configmap ' + params.metadata.name + ' would be deleted with the namespace.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-namespace-configmaps }
spec:
  policyName: estate-namespace-configmaps
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-namespace-services }
spec:
  paramKind: { apiVersion: v1, kind: Service }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE] }
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose service ' + params.metadata.name + ' would be deleted with the namespace.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-namespace-services }
spec:
  policyName: estate-namespace-services
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-namespace-deployments }
spec:
  paramKind: { apiVersion: apps/v1, kind: Deployment }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE] }
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose deployment ' + params.metadata.name + ' would be deleted with the namespace.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-namespace-deployments }
spec:
  policyName: estate-namespace-deployments
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-namespace-statefulsets }
spec:
  paramKind: { apiVersion: apps/v1, kind: StatefulSet }
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE] }
  validations:
    - expression: >-
        authorizer.group('choudoufu.intentius.io').resource('estates').name(params.metadata.labels['tofu-estate']).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + params.metadata.labels['tofu-estate'] +
        ', whose statefulset ' + params.metadata.name + ' would be deleted with the namespace.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-namespace-statefulsets }
spec:
  policyName: estate-namespace-statefulsets
  validationActions: [Deny]
  paramRef: { selector: { matchExpressions: [{ key: tofu-estate, operator: Exists }] }, parameterNotFoundAction: Allow }
---
# Admission cannot see a CRD's objects. So a CRD that is in no estate counts as being in all of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: estate-crds }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE, DELETE] }
  matchConditions:
    - name: in-no-estate
      expression: >-
        !oldObject.metadata.?labels[?'tofu-estate'].hasValue() || has(oldObject.metadata.ownerReferences)
    # Otherwise a caller could take it into an estate of its own, and delete it there.
    - name: goes-or-enters-an-estate
      expression: >-
        object == null || object.metadata.?labels[?'tofu-estate'].hasValue() && !has(object.metadata.ownerReferences)
  validations:
    - expression: authorizer.group('choudoufu.intentius.io').resource('estates').check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold every estate, and the objects of ' + oldObject.metadata.name + ' may be in any.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: estate-crds }
spec:
  policyName: estate-crds
  validationActions: [Deny]
