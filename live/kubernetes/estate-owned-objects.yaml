# Optional, beside estate-boundary.yaml: only a holder may put an estate's label on an owned object, or take it off.
#
# The fence leaves owned objects alone. So without this, anyone can create one with an estate's label, delete its owner
# with --cascade=orphan, and have the garbage collector put the object into that estate.
#
# The cost: an operator that copies the label to the objects that it makes needs a grant.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: estate-owned-objects
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - { key: tofu-estate, operator: Exists }
  matchConditions:
    - name: owned
      expression: has(object.metadata.ownerReferences)
    - name: label-changes
      expression: >-
        oldObject == null || object.metadata.?labels[?'tofu-estate'] != oldObject.metadata.?labels[?'tofu-estate']
    # The control plane is exempt, or Deployments could not roll out and garbage could not be collected.
    # Each part of it is exempt by name. Any other ServiceAccount in kube-system needs a grant like everyone else.
    - name: not-a-node
      expression: >-
        !(request.userInfo.username.startsWith('system:node:') && 'system:nodes' in request.userInfo.groups)
    - name: not-a-component
      expression: >-
        !(request.userInfo.username in ['system:apiserver', 'system:kube-scheduler', 'system:kube-controller-manager'])
    # The accounts that the controller manager's own controllers run as, generated from exempt-controllers.txt.
    - name: not-a-controller
      expression: >-
        !(request.userInfo.username in [
          'system:serviceaccount:kube-system:attachdetach-controller',
          'system:serviceaccount:kube-system:bootstrap-signer',
          'system:serviceaccount:kube-system:certificate-controller',
          'system:serviceaccount:kube-system:clusterrole-aggregation-controller',
          'system:serviceaccount:kube-system:cronjob-controller',
          'system:serviceaccount:kube-system:daemon-set-controller',
          'system:serviceaccount:kube-system:deployment-controller',
          'system:serviceaccount:kube-system:device-taint-eviction-controller',
          'system:serviceaccount:kube-system:disruption-controller',
          'system:serviceaccount:kube-system:endpoint-controller',
          'system:serviceaccount:kube-system:endpointslice-controller',
          'system:serviceaccount:kube-system:endpointslicemirroring-controller',
          'system:serviceaccount:kube-system:ephemeral-volume-controller',
          'system:serviceaccount:kube-system:expand-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:serviceaccount:kube-system:horizontal-pod-autoscaler',
          'system:serviceaccount:kube-system:job-controller',
          'system:serviceaccount:kube-system:kube-apiserver-serving-clustertrustbundle-publisher',
          'system:serviceaccount:kube-system:legacy-service-account-token-cleaner',
          'system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:node-controller',
          'system:serviceaccount:kube-system:persistent-volume-binder',
          'system:serviceaccount:kube-system:pod-garbage-collector',
          'system:serviceaccount:kube-system:podcertificaterequestcleaner',
          'system:serviceaccount:kube-system:podgroup-protection-controller',
          'system:serviceaccount:kube-system:pv-protection-controller',
          'system:serviceaccount:kube-system:pvc-protection-controller',
          'system:serviceaccount:kube-system:replicaset-controller',
          'system:serviceaccount:kube-system:replication-controller',
          'system:serviceaccount:kube-system:resource-claim-controller',
          'system:serviceaccount:kube-system:resourcepoolstatusrequest-controller',
          'system:serviceaccount:kube-system:resourcequota-controller',
          'system:serviceaccount:kube-system:root-ca-cert-publisher',
          'system:serviceaccount:kube-system:route-controller',
          'system:serviceaccount:kube-system:selinux-warning-controller',
          'system:serviceaccount:kube-system:service-account-controller',
          'system:serviceaccount:kube-system:service-cidrs-controller',
          'system:serviceaccount:kube-system:service-controller',
          'system:serviceaccount:kube-system:statefulset-controller',
          'system:serviceaccount:kube-system:storage-version-garbage-collector',
          'system:serviceaccount:kube-system:storage-version-migrator-controller',
          'system:serviceaccount:kube-system:token-cleaner',
          'system:serviceaccount:kube-system:ttl-after-finished-controller',
          'system:serviceaccount:kube-system:ttl-controller',
          'system:serviceaccount:kube-system:validatingadmissionpolicy-status-controller',
          'system:serviceaccount:kube-system:volumeattributesclass-protection-controller'
        ])
  variables:
    - name: before
      expression: >-
        oldObject == null ? optional.none() : oldObject.metadata.?labels[?'tofu-estate']
    - name: after
      expression: >-
        object.metadata.?labels[?'tofu-estate']
  validations:
    - expression: >-
        !variables.before.hasValue() ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(variables.before.value()).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + variables.before.value() + ', whose label the owned object has. ' +
        'A cluster admin can grant it with estate-grant.yaml, or with: estate grant ' + variables.before.value() + ' HOLDER'
    - expression: >-
        !variables.after.hasValue() ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(variables.after.value()).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + variables.after.value() + ', whose label the owned object would get. ' +
        'A cluster admin can grant it with estate-grant.yaml, or with: estate grant ' + variables.after.value() + ' HOLDER'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: estate-owned-objects
spec:
  policyName: estate-owned-objects
  validationActions: [Deny]
