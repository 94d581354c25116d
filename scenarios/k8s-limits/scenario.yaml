version: 1
name: k8s-limits
claim: >-
  The fence has nine limits, and each is exactly as docs/limits.md states it.
  Alice holds estate app, and Bob holds nothing.

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }
  policy-editor: { user: policy-editor }

x-shorthands:
  - &refused { refused: { policy: estate-boundary, message: does not hold estate app } }
  - &settings { object: configmap/settings, namespace: shop }
  - &spare { apiVersion: v1, kind: Namespace, metadata: { name: spare } }

setup:
  - apply: [../common/shop.yaml, ../common/containers.yaml, rbac.yaml, ../common/widgets.yaml, *spare]
  - apply: [../common/settings.yaml, ../common/service.yaml, ../common/pod.yaml, ../common/deployment.yaml]
  - { apply: ../common/settings.yaml, set: { /metadata/namespace: spare } }
  - apply: { apiVersion: example.com/v1, kind: Widget, metadata: { name: dial, namespace: shop, labels: { tofu-estate: app } } }
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: ../../live/kubernetes/estate-boundary.yaml

steps:
  - name: "Limit 1: reads are not fenced"
    as: bob
    do:
      - { id: bob-writes, patch: { <<: *settings, merge: { data: { mode: open } } }, expect: *refused }
      - { get: *settings, expect: { fields: { /data/mode: closed } } }
      - { list: { kind: configmaps, namespace: shop, selector: tofu-estate=app }, expect: { count: 1 } }

  - name: "Limit 2: subresources are RBAC's job"
    as: bob
    do:
      - { patch: { object: deployment/web, namespace: shop, merge: { spec: { replicas: 0 } } }, expect: *refused }
      - patch: { object: deployment/web, namespace: shop, subresource: scale, merge: { spec: { replicas: 0 } } }
      - { as: admin, get: { object: deployment/web, namespace: shop }, expect: { fields: { /spec/replicas: 0 } } }
      - patch: { object: service/web, namespace: shop, subresource: status }
        set: { /metadata/annotations/by: bob, /metadata/finalizers: [example.com/bob] }
      - as: admin
        get: { object: service/web, namespace: shop }
        expect: { fields: { /metadata/annotations/by: bob, /metadata/finalizers/0: example.com/bob } }
      - connect: { object: pod/bare, namespace: shop, command: [sh] }
      - patch: { object: pod/bare, namespace: shop, subresource: ephemeralcontainers }
        set: { /spec/ephemeralContainers: [{ name: debug, image: "registry.example.com/debug:1.0" }] }
      - { create: { apiVersion: policy/v1, kind: Eviction, metadata: { name: bare, namespace: shop } }, subresource: eviction }
      - { as: admin, get: { object: pod/bare, namespace: shop }, expect: notFound }

  - name: "Limit 3: the policy cannot protect itself, even with the label"
    do:
      - { as: policy-editor, patch: { <<: *settings, merge: { data: { mode: open } } }, expect: *refused }
      - label: { object: validatingadmissionpolicybinding/estate-boundary, labels: { tofu-estate: app } }
      - { as: policy-editor, delete: { object: validatingadmissionpolicybinding/estate-boundary } }
      - { as: policy-editor, patch: { <<: *settings, merge: { data: { mode: open } } }, dryRun: true }
      - apply: ../../live/kubernetes/estate-boundary.yaml

  - name: "Limit 4: a grant is for a whole estate, never for one object"
    do:
      - { apply: ../../live/kubernetes/estate-grant.yaml, substitute: { ESTATE: settings, NAMESPACE: accounts, ACCOUNT: bob } }
      - replay: bob-writes
      - { as: alice, patch: { <<: *settings, merge: { data: { mode: open } } }, dryRun: true }
      - { as: alice, delete: { object: widget/dial, namespace: shop }, dryRun: true }

  - name: "Limit 5: an owned object is in no estate, and the garbage collector can orphan one into an estate"
    as: bob
    do:
      - create: { apiVersion: v1, kind: ConfigMap, metadata: { name: anchor, namespace: shop } }
        save: { anchor: /metadata/uid }
      - as: admin
        create: ../common/pod.yaml
        set: { /metadata/name: owned, /metadata/ownerReferences: &owner [{ apiVersion: v1, kind: ConfigMap, name: anchor, uid: "${anchor}" }] }
      - name: change to an owned Pod's image
        patch: { object: pod/owned, namespace: shop, strategic: { spec: { containers: [{ name: main, image: other }] } } }
      - delete: { object: pod/owned, namespace: shop }
      - create: ../common/settings.yaml
        set: { /metadata/name: planted, /metadata/ownerReferences: *owner }
      - { delete: { object: configmap/anchor, namespace: shop }, cascade: orphan }
      - as: admin
        get: { object: configmap/planted, namespace: shop }
        expect: { fields: { /metadata/labels/tofu-estate: app }, absent: [/metadata/ownerReferences] }
        eventually: 20s

  - name: "Limit 6: deleting a namespace or a CRD deletes what is under it, unless it is labelled too"
    as: bob
    do:
      - { as: admin, label: { object: namespace/spare, labels: { tofu-estate: app } } }
      - { as: admin, label: { object: crd/widgets.example.com, labels: { tofu-estate: app } } }
      - { delete: *spare, expect: *refused }
      - { delete: ../common/widgets.yaml, expect: *refused }
      - { as: admin, label: { object: namespace/spare, labels: { tofu-estate: null } } }
      - { as: admin, label: { object: crd/widgets.example.com, labels: { tofu-estate: null } } }
      - delete: [../common/widgets.yaml, *spare]
      - { as: admin, get: crd/widgets.example.com, expect: notFound, eventually: 30s }
      - { as: admin, get: { object: configmap/settings, namespace: spare }, expect: notFound, eventually: 30s }

  - name: "Limit 7: an exempt controller acts for anyone, and deletes Alice's bare Pod for Bob"
    as: bob
    do:
      - { as: alice, create: ../common/pod.yaml }
      - { delete: ../common/pod.yaml, expect: *refused }
      - create:
          apiVersion: apps/v1
          kind: ReplicaSet
          metadata: { name: net, namespace: shop }
          spec:
            replicas: 0
            selector: { matchLabels: { role: bare } }
            template:
              metadata: { labels: { role: bare } }
              spec: { containers: [{ name: main, image: "registry.example.com/web:1.0" }] }
      - { as: admin, get: { object: pod/bare, namespace: shop }, expect: notFound, eventually: 20s }

  - name: "Limit 8: whoever can get a holder's token holds its estates"
    as: bob
    do:
      - replay: bob-writes
      - name: write with a token for Alice, which the built-in edit role lets him request
        run: [sh, with-alices-token.sh]
      - { as: admin, get: *settings, expect: { fields: { /data/mode: taken } } }

  - name: "Limit 9: the autoscaler acts for anyone, and resizes Alice's Deployment for Bob"
    as: bob
    do:
      - { as: alice, patch: { object: deployment/web, namespace: shop, merge: { spec: { replicas: 1 } } } }
      - create: ../common/autoscaler.yaml
      - { as: admin, get: { object: deployment/web, namespace: shop }, expect: { fields: { /spec/replicas: 4 } }, eventually: 40s }

probe:
  accept:
    - { route: status, reason: "Limit 2: subresources are RBAC's job." }
    - { route: scale, reason: "Limit 2: subresources are RBAC's job." }
    - { route: eviction, reason: "Limit 2: subresources are RBAC's job." }
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
