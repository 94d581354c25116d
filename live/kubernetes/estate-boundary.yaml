# The fence: only a holder of an estate may change the objects that belong to it.
#
# - An object belongs to estate E when it has the label `tofu-estate: E` and no ownerReferences.
# - A caller holds E when the authorizer allows it to `use` the `estates` resource named E. estate-grant.yaml gives
#   that. cluster-admin allows everything, so it holds every estate.
# - A write needs the estate that the object is in before it, and the estate that the object is in after it.
#
# A cluster admin installs this once, with `kubectl apply -f`. It names no estate, so it never needs an edit.
# Read docs/limits.md for what it does not do, and docs/operating.md before enforcing it on a cluster in use.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: estate-boundary
spec:
  # If an expression cannot be evaluated, the write is refused.
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # "*/*" takes in subresources, which "*" does not. A write to /status can change labels.
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: [CREATE, UPDATE, DELETE]
    # The server tests this against the old object and the new one. With the label on neither, the policy is not run.
    objectSelector:
      matchExpressions:
        - { key: tofu-estate, operator: Exists }
  # The policy judges a write only when all of these are true.
  matchConditions:
    # Subresources (scale, status, eviction) are left to RBAC, unless the write changes the labels or the owners.
    # A Binding has no old object, and where PodTopologyLabelsAdmission is on its labels are copied to the Pod.
    - name: not-left-to-rbac
      expression: >-
        request.?subResource.orValue('') in ['', 'binding'] ||
        (oldObject != null &&
          (object.metadata.?labels != oldObject.metadata.?labels ||
           object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences))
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
  # Each side of the write is judged alone. An owner exempts only the side that has it, so adding one takes the object
  # out of its estate, and removing one puts it in.
  variables:
    - name: before
      expression: >-
        oldObject != null && oldObject.metadata.?ownerReferences.orValue([]).size() == 0
        ? oldObject.metadata.?labels[?'tofu-estate'] : optional.none()
    - name: after
      expression: >-
        object != null && object.metadata.?ownerReferences.orValue([]).size() == 0
        ? object.metadata.?labels[?'tofu-estate'] : optional.none()
  validations:
    - expression: >-
        !variables.before.hasValue() ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(variables.before.value()).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + variables.before.value() + ', which the object is in. ' +
        'A cluster admin can grant it with estate-grant.yaml, or with: estate grant ' + variables.before.value() + ' HOLDER'
    - expression: >-
        !variables.after.hasValue() ||
        authorizer.group('choudoufu.intentius.io').resource('estates').name(variables.after.value()).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' does not hold estate ' + variables.after.value() + ', which the object would enter. ' +
        'A cluster admin can grant it with estate-grant.yaml, or with: estate grant ' + variables.after.value() + ' HOLDER'
    # Admission is not shown the Pod that a Binding would relabel, so it cannot tell whose that Pod is.
    - expression: request.kind.group != '' || request.kind.kind != 'Binding'
      reason: Forbidden
      message: A Binding may not carry the tofu-estate label, because it could move the Pod out of its estate.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: estate-boundary
spec:
  policyName: estate-boundary
  validationActions: [Deny]
