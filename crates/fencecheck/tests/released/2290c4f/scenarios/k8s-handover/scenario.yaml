version: 1
name: k8s-handover
claim: Handing an estate over moves one binding. The verdicts swap, and neither the objects nor the policy change.

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }

x-shorthands:
  - &refused { refused: { policy: estate-boundary, message: does not hold estate app } }
  - &write { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }

setup:
  - apply: [../common/shop.yaml, ../common/settings.yaml]
  - apply: ../../live/kubernetes/estate-boundary.yaml

steps:
  - name: Alice is granted the estate and may write, and Bob may not
    do:
      - run: [estate, grant, app, accounts/alice]
      - { patch: *write, cases: [{ as: alice }, { as: bob, expect: *refused }] }
      - { get: { object: configmap/settings, namespace: shop }, save: { version: /metadata/resourceVersion } }
      - { get: validatingadmissionpolicy/estate-boundary, save: { generation: /metadata/generation } }

  - name: The admin hands the estate over to Bob
    do:
      - run: [estate, handover, app, --from, accounts/alice, --to, accounts/bob]
      - { get: "clusterrolebinding/estate:app:accounts:alice", expect: notFound }
      - run: [estate, list]
        expect: { matches: 'app +1 +ServiceAccount accounts/bob\n' }

  - name: Their verdicts have swapped
    do:
      - { patch: *write, cases: [{ as: bob }, { as: alice, expect: *refused }] }
      - { as: alice, run: [estate, can-use, app], expect: { exit: 1, output: "no" } }
      - { as: bob, run: [estate, can-use, app], expect: { exit: 0, output: "yes" } }

  - name: No object changed, and nor did the policy
    do:
      - { get: { object: configmap/settings, namespace: shop }, expect: { fields: { /metadata/resourceVersion: "${version}" } } }
      - { get: validatingadmissionpolicy/estate-boundary, expect: { fields: { /metadata/generation: "${generation}" } } }

probe:
  accept:
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
