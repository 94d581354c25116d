version: 1
name: k8s-hardening
claim: >-
  Each rule of estate-hardening.yaml refuses a non-holder, and nobody else. Alice holds estate app, and Bob holds nothing.
  k8s-side-doors shows the same routes with the real controllers.

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }
  autoscaler: { user: "system:serviceaccount:kube-system:horizontal-pod-autoscaler" }
  collector: { user: "system:serviceaccount:kube-system:generic-garbage-collector" }
  controller-manager: { user: "system:kube-controller-manager" }

x-shorthands:
  - &owner { apiVersion: v1, kind: ConfigMap, name: anchor, uid: "${anchor}" }

setup:
  - apply: [../common/shop.yaml, ../common/containers.yaml, workloads.yaml]
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - create: { apiVersion: v1, kind: ConfigMap, metadata: { name: anchor, namespace: shop } }
    save: { anchor: /metadata/uid }
  - apply: [../../live/kubernetes/estate-boundary.yaml, ../../live/kubernetes/estate-hardening.yaml]

steps:
  - name: Only a holder scales a Deployment, or aims an autoscaler at it
    as: bob
    do:
      - patch: { object: deployment/idle, namespace: shop, subresource: scale, merge: { spec: { replicas: 4 } } }
        cases:
          - expect: &deployment { refused: { policy: estate-scale-deployments, message: deployment idle this would scale } }
          - { as: alice }
          - { as: autoscaler }
          - { as: controller-manager }
      - create: ../common/autoscaler.yaml
        set: { /spec/scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: idle } }
        cases:
          - { expect: *deployment }
          - { set: { /spec/scaleTargetRef/kind: deployment }, expect: *deployment }
          - { set: { /spec/scaleTargetRef: { apiVersion: example.com/v1, kind: Widget, name: idle } } }
          - { set: { /spec/scaleTargetRef/name: other } }
      - as: alice
        create: ../common/autoscaler.yaml
        set: { /metadata/name: deployment, /spec/scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: idle } }
      - patch: { object: hpa/deployment, namespace: shop }
        cases: [{ set: { /spec/maxReplicas: 9 }, expect: *deployment }, { set: { /metadata/annotations/seen: "yes" } }]

  - name: Only a holder scales a StatefulSet, or aims an autoscaler at it
    as: bob
    do:
      - patch: { object: statefulset/idle, namespace: shop, subresource: scale, merge: { spec: { replicas: 4 } } }
        cases:
          - expect: &statefulset { refused: { policy: estate-scale-statefulsets, message: statefulset idle this would scale } }
          - { as: alice }
          - { as: autoscaler }
          - { as: controller-manager }
      - create: ../common/autoscaler.yaml
        set: { /spec/scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: idle } }
        cases:
          - { expect: *statefulset }
          - { set: { /spec/scaleTargetRef/kind: statefulset }, expect: *statefulset }
          - { set: { /spec/scaleTargetRef: { apiVersion: example.com/v1, kind: Widget, name: idle } } }
          - { set: { /spec/scaleTargetRef/name: other } }
      - as: alice
        create: ../common/autoscaler.yaml
        set: { /metadata/name: statefulset, /spec/scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: idle } }
      - patch: { object: hpa/statefulset, namespace: shop }
        cases: [{ set: { /spec/maxReplicas: 9 }, expect: *statefulset }, { set: { /metadata/annotations/seen: "yes" } }]

  - name: Only a holder scales a ReplicaSet, or aims an autoscaler at it
    as: bob
    do:
      - patch: { object: replicaset/idle, namespace: shop, subresource: scale, merge: { spec: { replicas: 4 } } }
        cases:
          - expect: &replicaset { refused: { policy: estate-scale-replicasets, message: replicaset idle this would scale } }
          - { as: alice }
          - { as: autoscaler }
          - { as: controller-manager }
      - create: ../common/autoscaler.yaml
        set: { /spec/scaleTargetRef: { apiVersion: apps/v1, kind: ReplicaSet, name: idle } }
        cases:
          - { expect: *replicaset }
          - { set: { /spec/scaleTargetRef/kind: replicaset }, expect: *replicaset }
          - { set: { /spec/scaleTargetRef: { apiVersion: example.com/v1, kind: Widget, name: idle } } }
          - { set: { /spec/scaleTargetRef/name: other } }
      - as: alice
        create: ../common/autoscaler.yaml
        set: { /metadata/name: replicaset, /spec/scaleTargetRef: { apiVersion: apps/v1, kind: ReplicaSet, name: idle } }
      - patch: { object: hpa/replicaset, namespace: shop }
        cases: [{ set: { /spec/maxReplicas: 9 }, expect: *replicaset }, { set: { /metadata/annotations/seen: "yes" } }]

  - name: Only a holder scales a ReplicationController, or aims an autoscaler at it
    as: bob
    do:
      - patch: { object: replicationcontroller/idle, namespace: shop, subresource: scale, merge: { spec: { replicas: 4 } } }
        cases:
          - expect: &replicationcontroller { refused: { policy: estate-scale-replicationcontrollers, message: replicationcontroller idle this would scale } }
          - { as: alice }
          - { as: autoscaler }
          - { as: controller-manager }
      - create: ../common/autoscaler.yaml
        set: { /spec/scaleTargetRef: { apiVersion: v1, kind: ReplicationController, name: idle } }
        cases:
          - { expect: *replicationcontroller }
          - { set: { /spec/scaleTargetRef/kind: replicationcontroller, /spec/scaleTargetRef/apiVersion: apps/v1 }, expect: *replicationcontroller }
          - { set: { /spec/scaleTargetRef: { apiVersion: example.com/v1, kind: Widget, name: idle } } }
          - { set: { /spec/scaleTargetRef/name: other } }
      - as: alice
        create: ../common/autoscaler.yaml
        set: { /metadata/name: replicationcontroller, /spec/scaleTargetRef: { apiVersion: v1, kind: ReplicationController, name: idle } }
      - patch: { object: hpa/replicationcontroller, namespace: shop }
        cases: [{ set: { /spec/maxReplicas: 9 }, expect: *replicationcontroller }, { set: { /metadata/annotations/seen: "yes" } }]

  - name: A bare Pod or ReplicaSet is adopted only by the owner that it is named after
    as: controller-manager
    do:
      - { as: admin, create: ../common/pod.yaml, set: { /metadata/generateName: anchor- } }
      - patch: { object: pod/bare, namespace: shop }
        cases:
          - { set: { /metadata/ownerReferences: [*owner] } }
          - set: &stranger { /metadata/ownerReferences: [{ <<: *owner, name: net }] }
            expect: &adopts { refused: { policy: estate-adoption, message: only for the owner that it is named after } }
          - { set: { /metadata/ownerReferences: [*owner, { <<: *owner, name: net, uid: other }] }, expect: *adopts }
          - { set: *stranger, as: alice }
          - { set: { <<: *stranger, /metadata/generateName: net- }, expect: *adopts }
          - { set: { <<: *stranger, /metadata/labels/tofu-estate: null }, expect: *adopts }
          - { set: { <<: *stranger, /metadata/labels/tofu-estate: null }, as: alice }
          - { set: { /metadata/annotations/seen: "yes" } }
      - patch: { object: replicaset/anchor-1234, namespace: shop }
        cases:
          - { set: { /metadata/ownerReferences: [*owner] } }
          - { set: *stranger, expect: *adopts }
          - name: the hash is read from the ReplicaSet as it was
            set: { /metadata/ownerReferences: [*owner], /metadata/labels/pod-template-hash: "5678" }

  - name: A Pod that is in no estate is adopted freely
    as: controller-manager
    do:
      - { as: admin, create: ../common/pod.yaml, set: { /metadata/name: unlabelled }, unset: [/metadata/labels/tofu-estate] }
      - { as: admin, create: ../common/pod.yaml, set: { /metadata/name: owned, /metadata/ownerReferences: [*owner] } }
      - { patch: { object: pod/unlabelled, namespace: shop }, set: *stranger, dryRun: true }
      - { patch: { object: pod/owned, namespace: shop }, set: *stranger, dryRun: true }

  - name: Only a holder makes or changes a StatefulSet whose claims would be the estate's
    as: bob
    do:
      - create: ../common/statefulset.yaml
        set: &unlabelled { /metadata/labels: {}, /spec/replicas: 0 }
        cases:
          - expect: &takes { refused: { policy: estate-claims, message: volume claim data-store-7 } }
          - set:
              /spec/volumeClaimTemplates/-:
                metadata: { name: logs }
                spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
            expect: *takes
          - { set: { /metadata/name: stor } }
          - { set: { /spec/volumeClaimTemplates/0/metadata/name: logs } }
      - { as: alice, create: ../common/statefulset.yaml, set: *unlabelled }
      - patch: { object: statefulset/store, namespace: shop }
        cases: [{ set: { /spec/replicas: 8 }, expect: *takes }, { set: { /metadata/annotations/seen: "yes" } }]

  - name: Deleting a namespace needs the estate of each listed kind of object in it
    as: bob
    do:
      - { as: admin, create: [../common/settings.yaml, ../common/service.yaml] }
      - as: admin
        create: { apiVersion: v1, kind: Secret, metadata: { name: login, namespace: shop, labels: { tofu-estate: app } } }
      - delete: { object: namespace/shop }
        cases:
          - expect: { refused: { policy: estate-namespace-claims, message: volume claim data-store-7 } }
          - expect: { refused: { policy: estate-namespace-secrets, message: secret login } }
          - expect: { refused: { policy: estate-namespace-configmaps, message: configmap settings } }
          - expect: { refused: { policy: estate-namespace-services, message: service web } }
          - expect: { refused: { policy: estate-namespace-deployments, message: deployment idle } }
          - expect: { refused: { policy: estate-namespace-statefulsets, message: statefulset idle } }
          - { as: alice }
          - { as: collector, expect: { refused: { policy: estate-namespace-claims } } }
      - { create: { apiVersion: v1, kind: Namespace, metadata: { name: spare } }, as: admin }
      - { delete: { object: namespace/spare }, dryRun: true }

  - name: A CRD that is in no estate needs every estate to delete it, or to take it into one
    as: alice
    do:
      - { as: admin, create: ../common/widgets.yaml }
      - delete: { object: crd/widgets.example.com }
        cases: [{ expect: &any { refused: { policy: estate-crds, message: does not hold every estate } } }, { as: admin }]
      - patch: { object: crd/widgets.example.com }
        cases:
          - { set: { /metadata/labels/tofu-estate: app }, expect: *any }
          - { set: { /metadata/labels/tier: one } }
      - { as: admin, label: { object: crd/widgets.example.com, labels: { tofu-estate: app } } }
      - { delete: { object: crd/widgets.example.com }, dryRun: true }
      - { as: admin, get: namespace/shop, save: { shop: /metadata/uid } }
      - patch: { object: crd/widgets.example.com }
        set: { /metadata/ownerReferences: [{ apiVersion: v1, kind: Namespace, name: shop, uid: "${shop}" }] }
      - { delete: { object: crd/widgets.example.com }, cases: [{ as: alice }, { as: collector }], expect: *any }
      - patch: { object: crd/widgets.example.com }
        cases:
          - { set: { /metadata/ownerReferences: null }, expect: *any }
          - { set: { /metadata/labels/tier: one } }

probe:
  accept:
    - { route: add-owner, reason: "An owner only asks the garbage collector to delete a namespace or a CRD, and it is refused too." }
    - { route: move-owned, reason: &crd A CRD that has an owner is in no estate whatever its label. }
    - { route: remove-label, reason: *crd }
    - { route: change-label, reason: *crd }
    - { route: delete, reason: &free "The autoscaler and the StatefulSet have no label, and the control plane is exempt." }
    - { route: delete-collection, reason: *free }
    - { route: scale, reason: *free }
    - { route: eviction, reason: *free }
    - { route: status-labels, reason: *free }
    - { route: status, reason: "Limit 2: subresources are RBAC's job." }
