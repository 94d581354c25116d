version: 1
name: k8s-the-label-is-the-boundary
claim: >-
  An estate is the set of objects that share a tofu-estate label. One policy lets only those who were granted an
  estate change its objects, whatever tool they use and whatever RBAC allows them.

# The accounts live in a namespace where neither can write, so neither can get the other's token.
principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }

x-shorthands:
  - &database { object: configmap/database, namespace: shop }
  - &router { object: configmap/router, namespace: edge }
  - &not-in-app { refused: { policy: estate-boundary, message: "does not hold estate app, which the object is in" } }
  - &not-into-data
    refused: { policy: estate-boundary, message: "does not hold estate data, which the object would enter" }
  - &unchanged { get: *database, expect: { fields: { /metadata/resourceVersion: "${version}" } } }
  - &empty-plan { exit: 0, matches: '^No changes\.\s*$' }

setup:
  - apply: rbac.yaml

steps:
  - name: The admin installs the fence, one policy that names no estate
    do:
      - name: install of the policy and its binding
        apply: ../../live/kubernetes/estate-boundary.yaml
      - { id: type-check, typeCheck: { policy: estate-boundary, kinds: [configmaps, services, deployments] } }
      - get: validatingadmissionpolicy/estate-boundary
        expect: &names-no-estate { notMatches: '\b(app|net|data)\b' }
        save: { policy-version: /metadata/generation, policy-uid: /metadata/uid }
      - get: validatingadmissionpolicybinding/estate-boundary
        expect: *names-no-estate
      - name: labelled object, before any grant
        as: alice
        create: { apiVersion: v1, kind: ConfigMap, metadata: { name: early, namespace: shop, labels: { tofu-estate: app } } }
        expect: { refused: { policy: estate-boundary, message: "estate app, which the object would enter" } }
      - get: { object: configmap/early, namespace: shop }
        expect: notFound

  - name: The admin grants estate app to Alice and estate net to Bob, who are otherwise equal
    do:
      - name: two grants
        apply: ../../live/kubernetes/estate-grant.yaml
        substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
      - name: two grants
        apply: ../../live/kubernetes/estate-grant.yaml
        substitute: { ESTATE: net, NAMESPACE: accounts, ACCOUNT: bob }
      - can: { verb: use, group: choudoufu.intentius.io, resource: estates, name: app }
        cases:
          - { as: alice }
          - { as: bob, expect: { refused: { rbac: true } } }
      - can: { verb: use, group: choudoufu.intentius.io, resource: estates, name: net }
        cases:
          - { as: bob }
          - { as: alice, expect: { refused: { rbac: true } } }

  - name: Each applies a folder of manifests, and every object gets its estate's label
    id: applied
    do:
      - as: alice
        run: [estate, apply, -chdir=app, -auto-approve]
        expect: { output: 3 added }
      - as: bob
        run: [estate, apply, -chdir=net, -auto-approve]
        expect: { output: 2 added }
      - get: *database
        expect: &in-app { fields: { /metadata/labels/tofu-estate: app } }
        save: { uid: /metadata/uid }
      - { get: { object: deployment/web, namespace: shop }, expect: *in-app }
      - { get: { object: service/web, namespace: shop }, expect: *in-app }
      - { get: *router, expect: &in-net { fields: { /metadata/labels/tofu-estate: net } } }
      - { get: { object: configmap/firewall, namespace: edge }, expect: *in-net }

  - name: Alice changes an object in her own estate
    do:
      - edit: { file: app/database.yaml, replace: "size: small", with: "size: large" }
      - as: alice
        run: [estate, apply, -chdir=app, -auto-approve]
        expect: { output: 1 changed }
      - get: *database
        expect: { fields: { /data/size: large } }
        save: { version: /metadata/resourceVersion }

  - name: Bob cannot apply a change to Alice's estate, and Alice can apply the very same one
    do:
      - id: pending-edit
        edit: { file: app/database.yaml, replace: "backups: weekly", with: "backups: daily" }
      - id: bob-applies
        as: bob
        run: [estate, apply, -chdir=app, -auto-approve]
        expect:
          refused: { policy: estate-boundary, message: "bob does not hold estate app, which the object is in" }
          output: Forbidden
      - *unchanged
      - as: alice
        run: [estate, apply, -chdir=app, -auto-approve]
      - get: *database
        expect: { fields: { /data/backups: daily } }
        save: { version: /metadata/resourceVersion }

  - name: With plain kubectl Bob can read Alice's object, but not change, delete or unlabel it
    as: bob
    do:
      - id: bob-labels
        run: [kubectl, label, configmap, database, -n, shop, touched-by=bob]
        expect: *not-in-app
      - { <<: *unchanged, as: admin }
      - run: [kubectl, delete, configmap, database, -n, shop]
        expect: *not-in-app
      - { <<: *unchanged, as: admin }
      - run: [kubectl, label, configmap, database, -n, shop, tofu-estate-]
        expect: *not-in-app
      - { <<: *unchanged, as: admin }
      - run: [kubectl, get, configmap, database, -n, shop, -o, json]
        expect: { fields: { /data/size: large } }

  - name: Bob may edit his own object by hand; his next plan shows the drift and apply undoes it
    as: bob
    do:
      - run: [kubectl, label, configmap, router, -n, edge, hotfix=yes]
      - run: [estate, plan, -chdir=net, -detailed-exitcode]
        expect: { exit: 2, output: metadata.labels.hotfix }
      - run: [estate, apply, -chdir=net, -auto-approve]
      - as: admin
        get: *router
        expect: { absent: [/metadata/labels/hotfix] }
        save: { router-version: /metadata/resourceVersion }
      - id: net-is-settled
        run: [estate, plan, -chdir=net, -detailed-exitcode]
        expect: *empty-plan

  - name: Renaming a manifest file writes nothing, because only the label records ownership
    as: bob
    do:
      - move: { from: net/router.yaml, to: net/gateway.yaml }
      - run: [estate, live-mv, -chdir=net, router, gateway]
        expect: { output: Nothing to write }
      - as: admin
        get: *router
        expect: { fields: { /metadata/resourceVersion: "${router-version}" } }
      - replay: net-is-settled

  - name: Moving an object from estate app to estate data needs both; Alice lacks data and Bob lacks app
    do:
      - id: database-moves
        move: { from: app/database.yaml, to: data/database.yaml }
      - id: alice-moves
        as: alice
        run: [estate, live-mv, -chdir=data, -from-estate=app, database]
        expect: *not-into-data
      - *unchanged
      - as: alice
        run: [kubectl, label, configmap, database, -n, shop, tofu-estate=data, --overwrite]
        expect: *not-into-data
      - *unchanged
      - { replay: alice-moves, as: bob, expect: *not-in-app }
      - *unchanged

  - name: Once Alice is granted data the same move works, on the same object, with no edit to the policy
    do:
      - name: grant of data to alice
        apply: ../../live/kubernetes/estate-grant.yaml
        substitute: { ESTATE: data, NAMESPACE: accounts, ACCOUNT: alice }
      - { replay: alice-moves, expect: allowed }
      - as: alice
        run: [kubectl, get, configmap, database, -n, shop, -o, json]
        expect: { fields: { /metadata/labels/tofu-estate: data, /metadata/uid: "${uid}" } }
      - get: validatingadmissionpolicy/estate-boundary
        expect: { fields: { /metadata/generation: "${policy-version}", /metadata/uid: "${policy-uid}" } }

  - name: All three estates match their manifests
    do:
      - { as: alice, run: [estate, plan, -chdir=app, -detailed-exitcode], expect: *empty-plan }
      - { as: alice, run: [estate, plan, -chdir=data, -detailed-exitcode], expect: *empty-plan }
      - replay: net-is-settled

  - name: Each holder destroys their own estates, and nothing with the label is left
    do:
      - { as: alice, run: [estate, destroy, -chdir=app, -auto-approve], expect: { output: 2 destroyed } }
      - { as: alice, run: [estate, destroy, -chdir=data, -auto-approve], expect: { output: 1 destroyed } }
      - { as: bob, run: [estate, destroy, -chdir=net, -auto-approve], expect: { output: 2 destroyed } }
      - { list: { kind: configmaps, allNamespaces: true, selector: tofu-estate }, expect: { count: 0 } }
      - { list: { kind: services, allNamespaces: true, selector: tofu-estate }, expect: { count: 0 } }
      - { list: { kind: deployments, allNamespaces: true, selector: tofu-estate }, expect: { count: 0 } }
      # Controllers made these, and remove them in their own time.
      - { list: { kind: endpoints, allNamespaces: true, selector: tofu-estate }, expect: { count: 0 }, eventually: 30s }
      - { list: { kind: pods, allNamespaces: true, selector: tofu-estate }, expect: { count: 0 }, eventually: 30s }

break:
  after: applied
  remove: [estate-boundary]
  steps:
    - name: Without the policy, Bob changes Alice's object with both tools
      do:
        - replay: pending-edit
        - replay: bob-applies
        - { get: *database, expect: { fields: { /data/backups: daily } } }
        - replay: bob-labels
        - { get: *database, expect: { fields: { /metadata/labels/touched-by: bob } } }
    - name: Without the policy, Alice moves an object into estate data, which she was never granted
      do:
        - replay: database-moves
        - replay: alice-moves
        - { get: *database, expect: { fields: { /metadata/labels/tofu-estate: data } } }

probe:
  accept:
    - { route: create-owned, reason: "Limit 5: owned objects are in no estate." }
    - { route: move-owned, reason: "Limit 5: owned objects are in no estate." }
