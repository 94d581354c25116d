version: 1
name: k8s-owned-objects
claim: >-
  With the optional second policy, only a holder can put an estate's label on an owned object, so nobody else can have
  the garbage collector orphan one into that estate. This closes limit 5.

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }
  node: { user: "system:node:worker-1", groups: ["system:nodes"] }
  node-name-only: { user: "system:node:worker-1" }
  node-group-only: { user: worker-1, groups: ["system:nodes"] }
  api-server: { user: "system:apiserver" }
  scheduler: { user: "system:kube-scheduler" }
  controller-manager: { user: "system:kube-controller-manager" }
  attach-detach: { user: "system:serviceaccount:kube-system:attachdetach-controller" }
  pod-collector: { user: "system:serviceaccount:kube-system:pod-garbage-collector" }
  class-protection: { user: "system:serviceaccount:kube-system:volumeattributesclass-protection-controller" }
  add-on: { user: "system:serviceaccount:kube-system:add-on" }
  namesake: { user: "system:serviceaccount:shop:deployment-controller" }

x-shorthands:
  - &getting { refused: { policy: estate-owned-objects, message: "estate app, whose label the owned object would get" } }
  - &having { refused: { policy: estate-owned-objects, message: "estate app, whose label the owned object has" } }
  - &owner [{ apiVersion: v1, kind: ConfigMap, name: anchor, uid: "${anchor}" }]

setup:
  - apply: ../common/shop.yaml
  - create: { apiVersion: v1, kind: ConfigMap, metadata: { name: anchor, namespace: shop } }
    save: { anchor: /metadata/uid }
  - create: ../common/service.yaml
    set: { /metadata/name: labelled, /metadata/ownerReferences: *owner }
  - create: { apiVersion: v1, kind: ConfigMap, metadata: { name: unlabelled, namespace: shop, ownerReferences: *owner } }
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: ../../live/kubernetes/estate-owned-objects.yaml

steps:
  - name: It judges only owned objects, and leaves the others to the fence
    as: bob
    do:
      - { id: unowned, create: ../common/settings.yaml, dryRun: true }
      - { as: admin, apply: ../../live/kubernetes/estate-boundary.yaml }
      - { replay: unowned, expect: { refused: { policy: estate-boundary } } }

  - name: Creating an owned object with the label needs the grant
    do:
      - create: ../common/settings.yaml
        set: { /metadata/ownerReferences: *owner }
        cases: [{ as: alice }, { as: bob, expect: *getting }]

  - name: So does giving an owned object the label, or taking it away
    do:
      - label: { object: configmap/unlabelled, namespace: shop, labels: { tofu-estate: app } }
        cases: [{ as: alice }, { as: bob, expect: *getting }]
      - label: { object: service/labelled, namespace: shop, labels: { tofu-estate: null } }
        cases: [{ as: alice }, { as: bob, expect: *having }, { as: bob, subresource: status, expect: *having }]
      - name: an owner and the label in one write
        as: bob
        patch: { object: configmap/anchor, namespace: shop, merge: { metadata: { labels: { tofu-estate: app }, ownerReferences: *owner } } }
        dryRun: true
        expect: *getting

  - name: Any other change to an owned object is still left to RBAC
    as: bob
    do:
      - { label: { object: service/labelled, namespace: shop, labels: { tier: public } }, dryRun: true }
      - { delete: { object: service/labelled, namespace: shop }, dryRun: true }

  - name: The control plane is exempt by name, and a lookalike is not
    do:
      - create: ../common/settings.yaml
        set: { /metadata/ownerReferences: *owner }
        cases:
          - { as: node }
          - { as: api-server }
          - { as: scheduler }
          - { as: controller-manager }
          - { as: attach-detach }
          - { as: pod-collector }
          - { as: class-protection }
          - { as: add-on, name: an add-on in kube-system, expect: *getting }
          - { as: namesake, name: a controller's name in another namespace, expect: *getting }
          - { as: node-name-only, name: a node's name without its group, expect: *getting }
          - { as: node-group-only, name: the nodes' group without a node's name, expect: *getting }
