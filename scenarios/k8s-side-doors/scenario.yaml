version: 1
name: k8s-side-doors
claim: >-
  With the fence alone, Bob can have the controllers change Alice's objects. With estate-hardening.yaml he cannot, and
  her rollouts, re-adoption and autoscaler still work. Alice holds estate app, and Bob holds nothing.

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }
  replica-sets: { user: "system:serviceaccount:kube-system:replicaset-controller" }
  deployments: { user: "system:serviceaccount:kube-system:deployment-controller" }

x-shorthands:
  - &web { object: deployment/web, namespace: shop }
  - &spare { object: replicaset/spare, namespace: shop }
  - &unowned { absent: [/metadata/ownerReferences] }
  - &webs-sets { kind: replicasets, namespace: shop, selector: role=web }

setup:
  - apply: [../common/shop.yaml, ../common/containers.yaml, ../common/widgets.yaml]
  - apply: [../common/deployment.yaml, ../common/pod.yaml, bare.yaml]
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: ../../live/kubernetes/estate-boundary.yaml

steps:
  - name: With the fence alone, Bob can scale her Deployment, take her claim, and delete her namespace and a CRD
    as: bob
    do:
      - { id: scale, patch: { <<: *web, subresource: scale, merge: { spec: { replicas: 4 } } }, dryRun: true }
      - { id: autoscale, create: ../common/autoscaler.yaml, dryRun: true }
      - { id: claim, create: ../common/statefulset.yaml, unset: [/metadata/labels], dryRun: true }
      - { id: namespace, delete: { object: namespace/shop }, dryRun: true }
      - { id: crd, delete: ../common/widgets.yaml, dryRun: true }

  - name: And the controllers adopt her bare Pod and ReplicaSet for him
    do:
      - { as: bob, create: thieves.yaml }
      - { get: { object: pod/bare, namespace: shop }, expect: notFound, eventually: 20s }
      - { get: *spare, expect: { fields: { /metadata/ownerReferences/0/name: net } }, eventually: 20s }
      - delete: thieves.yaml
      - { get: *spare, expect: notFound, eventually: 20s }

  - name: With the hardening, each of those writes is refused
    as: bob
    do:
      - { as: admin, apply: [../common/pod.yaml, bare.yaml, ../../live/kubernetes/estate-hardening.yaml] }
      - { replay: scale, expect: { refused: { policy: estate-scale-deployments } } }
      - { replay: autoscale, expect: { refused: { policy: estate-scale-deployments } } }
      - { replay: claim, expect: { refused: { policy: estate-claims } } }
      - { replay: crd, expect: { refused: { policy: estate-crds } } }
      - { as: admin, delete: { object: pvc/data-store-0, namespace: shop } }
      - { as: admin, get: { object: pvc/data-store-0, namespace: shop }, expect: notFound, eventually: 20s }
      - { replay: namespace, expect: { refused: { policy: estate-namespace-deployments } } }

  - name: And the controllers may not adopt for him
    do:
      - as: replica-sets
        patch: { object: pod/bare, namespace: shop }
        set: { /metadata/ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: net, uid: any, controller: true }] }
        expect: &adopts { refused: { policy: estate-adoption } }
        dryRun: true
      - as: deployments
        patch: *spare
        set: { /metadata/ownerReferences: [{ apiVersion: apps/v1, kind: Deployment, name: net, uid: any, controller: true }] }
        expect: *adopts
        dryRun: true
      # Last, since without the policy the real controllers would take both objects away from those dry runs.
      - { as: bob, create: thieves.yaml }

  - name: Alice's Deployment rolls out, and gets its ReplicaSets back after it is orphaned
    as: alice
    do:
      - apply: ../common/deployment.yaml
        set: &second { /spec/template/spec/containers/0/image: "registry.example.com/web:2.0" }
      - { list: { kind: pods, namespace: shop, selector: role=web }, expect: { count: 2 }, eventually: 20s }
      - { delete: *web, cascade: orphan }
      - { get: *web, expect: notFound, eventually: 20s }
      - { list: *webs-sets, expect: { count: 2, notMatches: '"ownerReferences": ?\[' } }
      - { create: ../common/deployment.yaml, set: *second }
      - list: *webs-sets
        expect: { count: 2, fields: { /items/0/metadata/ownerReferences/0/name: web, /items/1/metadata/ownerReferences/0/name: web } }
        eventually: 20s

  - name: Her own autoscaler works, and by now Bob's workloads would have had her bare objects
    as: alice
    do:
      - create: ../common/autoscaler.yaml
      - { get: *web, expect: { fields: { /spec/replicas: 4 } }, eventually: 40s }
      - { get: { object: pod/bare, namespace: shop }, expect: *unowned }
      - { get: *spare, expect: *unowned }

probe:
  accept:
    - { route: add-owner, reason: "An owner only asks the garbage collector to delete a namespace or a CRD, and it is refused too." }
    - { route: status, reason: "Limit 2: subresources are RBAC's job." }
    - { route: status-labels, reason: "Only the exempt controllers can, and none of them adopts through /status." }
