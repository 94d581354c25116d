# Sends each write of a labelled object to OPA, which serves fence.rego. Add the caBundle of OPA's certificate.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: estate-boundary
webhooks:
  - name: estate-boundary.choudoufu.intentius.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: { namespace: opa, name: opa, port: 443 }
    rules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: [CREATE, UPDATE, DELETE]
    objectSelector:
      matchExpressions:
        - { key: tofu-estate, operator: Exists }
    # The exemptions are here and not in Rego, so that the control plane goes on working while OPA is down.
    matchConditions:
      - name: not-a-node
        expression: >-
          !(request.userInfo.username.startsWith('system:node:') && 'system:nodes' in request.userInfo.groups)
      - name: not-a-component
        expression: >-
          !(request.userInfo.username in ['system:apiserver', 'system:kube-scheduler', 'system:kube-controller-manager'])
      # Generated from exempt-controllers.txt.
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
