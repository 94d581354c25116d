version: 1
name: k8s-any-program
claim: The fence binds the credential, not the program. Real OpenTofu and real Helm work for Alice and fail for Bob.

tools: [tofu, helm]

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }

x-shorthands:
  - &refused { refused: { policy: estate-boundary, message: bob does not hold estate app } }
  - &closed { fields: { /data/mode: closed, /metadata/labels/tofu-estate: app } }

setup:
  - apply: ../common/shop.yaml
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: ../../live/kubernetes/estate-boundary.yaml
  - run: [tofu, -chdir=tofu, init, -no-color]

steps:
  - name: OpenTofu creates a labelled object as Alice
    do:
      - { as: alice, run: [tofu, -chdir=tofu, apply, -auto-approve, -no-color, -var, mode=closed] }
      - { get: { object: configmap/from-tofu, namespace: shop }, expect: *closed }

  - name: With the same configuration and state, it cannot change that object as Bob
    do:
      - { as: bob, run: [tofu, -chdir=tofu, apply, -auto-approve, -no-color, -var, mode=open], expect: *refused }
      - { get: { object: configmap/from-tofu, namespace: shop }, expect: *closed }

  - name: Helm installs a labelled object as Alice
    do:
      - { as: alice, run: [helm, install, settings, ./chart, -n, shop, --set, mode=closed] }
      - { get: { object: configmap/from-helm, namespace: shop }, expect: *closed }

  - name: It cannot upgrade that release as Bob
    do:
      - { as: bob, run: [helm, upgrade, settings, ./chart, -n, shop, --set, mode=open], expect: *refused }
      - { get: { object: configmap/from-helm, namespace: shop }, expect: *closed }

probe:
  accept:
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
