version: 1
name: k8s-no-way-round
claim: >-
  Each side of a write is judged alone, so neither an ownerReference nor a subresource gets anyone past the fence.
  Alice holds estate app and Bob holds estate net, and RBAC allows both of them everything.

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
  - &leaving { refused: { policy: estate-boundary, message: "estate app, which the object is in" } }
  - &entering { refused: { policy: estate-boundary, message: "estate app, which the object would enter" } }
  - &owner [{ apiVersion: v1, kind: ConfigMap, name: anchor, uid: "${anchor}" }]

setup:
  - apply: ../common/widgets.yaml
    substitute: { widgets: bindings, Widget: Binding }
  - apply: [../common/shop.yaml, ../common/settings.yaml, ../common/service.yaml, ../common/pod.yaml, ../common/deployment.yaml]
  - create: { apiVersion: v1, kind: ConfigMap, metadata: { name: anchor, namespace: shop } }
    save: { anchor: /metadata/uid }
  - create: ../common/settings.yaml
    set: { /metadata/name: owned, /metadata/ownerReferences: *owner }
  - create: ../common/service.yaml
    set: { /metadata/name: owned, /metadata/ownerReferences: *owner }
  - create: ../common/settings.yaml
    set: { /metadata/name: bobs, /metadata/labels/tofu-estate: net }
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: net, NAMESPACE: accounts, ACCOUNT: bob }
  - apply: ../../live/kubernetes/estate-boundary.yaml

steps:
  - name: Only a holder creates, changes or deletes an estate's objects
    do:
      - create: ../common/settings.yaml
        set: { /metadata/name: new }
        cases: [{ as: alice }, { as: bob, expect: *entering }]
      - patch: { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }
        cases: [{ as: alice }, { as: admin }, { as: bob, expect: *leaving }]
      - delete: { object: configmap/settings, namespace: shop }
        cases: [{ as: alice }, { as: bob, expect: *leaving }]
      - deleteCollection: { kind: configmaps, namespace: shop, selector: tofu-estate=app }
        cases: [{ as: alice }, { as: bob, expect: *leaving }]

  - name: An object without the label is nobody's, and an empty label is an estate that only an admin holds
    as: bob
    do:
      - { patch: { object: configmap/anchor, namespace: shop, merge: { data: { by: bob } } }, dryRun: true }
      - label: { object: configmap/anchor, namespace: shop, labels: { tofu-estate: "" } }
        dryRun: true
        expect: { refused: { policy: estate-boundary } }

  - name: Changing the label needs the estate that is left and the one that is entered
    do:
      - label: { object: configmap/settings, namespace: shop, labels: { tofu-estate: null } }
        cases: [{ as: alice }, { as: bob, expect: *leaving }]
      - label: { object: configmap/settings, namespace: shop, labels: { tofu-estate: net } }
        cases: [{ as: bob, expect: *leaving }]
      - label: { object: configmap/bobs, namespace: shop, labels: { tofu-estate: app } }
        cases: [{ as: bob, expect: *entering }]
      - label: { object: configmap/anchor, namespace: shop, labels: { tofu-estate: app } }
        cases: [{ as: alice }, { as: bob, expect: *entering }]

  - name: Adding an owner does not exempt the write that adds it
    do:
      - patch: { object: configmap/settings, namespace: shop, merge: { metadata: { ownerReferences: *owner }, data: { mode: open } } }
        cases: [{ as: alice }, { as: bob, expect: *leaving }]

  - name: An owned object is in no estate, and removing its owner puts it into one
    do:
      - { as: bob, patch: { object: configmap/owned, namespace: shop, merge: { data: { mode: open } } }, dryRun: true }
      - patch: { object: configmap/owned, namespace: shop, merge: { metadata: { ownerReferences: null } } }
        cases: [{ as: alice }, { as: bob, expect: *entering }]

  - name: A write to /status is left to RBAC, unless it changes labels or owners
    as: bob
    do:
      - patch: { object: service/web, namespace: shop, subresource: status }
        cases:
          - { name: a status, set: { /status/loadBalancer: {} } }
          - { name: the estate label, set: { /metadata/labels/tofu-estate: net }, expect: *leaving }
          - { name: another label, set: { /metadata/labels/tier: public }, expect: *leaving }
          - { name: an owner, set: { /metadata/ownerReferences: *owner }, expect: *leaving }
          - { name: another label, as: alice, set: { /metadata/labels/tier: public } }
      - patch: { object: service/owned, namespace: shop, subresource: status, merge: { metadata: { ownerReferences: null } } }
        dryRun: true
        expect: *entering

  - name: Workloads are fenced like anything else
    as: bob
    do:
      - { label: { object: deployment/web, namespace: shop, labels: { tier: public } }, dryRun: true, expect: *leaving }
      - { label: { object: pod/bare, namespace: shop, labels: { tier: public } }, dryRun: true, expect: *leaving }

  - name: A Binding cannot bring an estate's label to a Pod, and a label on an Eviction means nothing
    as: bob
    do:
      - create: { apiVersion: v1, kind: Binding, metadata: { name: bare, namespace: shop }, target: { kind: Node, name: worker-1 } }
        subresource: binding
        cases:
          - { name: a plain Binding }
          - name: a Binding with Bob's own estate
            set: { /metadata/labels/tofu-estate: net }
            expect: { refused: { policy: estate-boundary, message: A Binding may not carry } }
      - name: a custom kind that is also called Binding
        create: { apiVersion: example.com/v1, kind: Binding, metadata: { name: queue, namespace: shop, labels: { tofu-estate: net } } }
        dryRun: true
      - create: { apiVersion: policy/v1, kind: Eviction, metadata: { name: bare, namespace: shop, labels: { tofu-estate: app } } }
        subresource: eviction
        dryRun: true

  - name: The control plane is exempt by name, and a lookalike is not
    do:
      - patch: { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }
        cases:
          - { as: node }
          - { as: api-server }
          - { as: scheduler }
          - { as: controller-manager }
          - { as: attach-detach }
          - { as: pod-collector }
          - { as: class-protection }
          - { as: add-on, name: an add-on in kube-system, expect: *leaving }
          - { as: namesake, name: a controller's name in another namespace, expect: *leaving }
          - { as: node-name-only, name: a node's name without its group, expect: *leaving }
          - { as: node-group-only, name: the nodes' group without a node's name, expect: *leaving }

probe:
  accept:
    - { route: create-owned, reason: "Limit 5: owned objects are in no estate." }
    - { route: move-owned, reason: "Limit 5: owned objects are in no estate." }
    - { route: status, reason: "Limit 2: subresources are RBAC's job." }
    - { route: scale, reason: "Limit 2: subresources are RBAC's job." }
    - { route: eviction, reason: "Limit 2: subresources are RBAC's job." }
    - { route: binding, reason: "Limit 2: subresources are RBAC's job." }
    - { route: ephemeralcontainers, reason: "Limit 2: subresources are RBAC's job." }
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
