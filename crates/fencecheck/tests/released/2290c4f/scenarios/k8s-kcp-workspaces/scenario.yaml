version: 1
name: k8s-kcp-workspaces
claim: >-
  In kcp, two workspaces can each have a ServiceAccount ci/deployer. A qualified-only grant keeps them apart, and a
  grant that includes the plain name does not. The names are exercised as usernames on a stock API server.

principals:
  from-blue: { serviceAccount: ci/deployer, homeCluster: blue }
  from-green: { serviceAccount: ci/deployer, homeCluster: green }
  # Either of them when kcp does not qualify the caller, and equally a local account of that name.
  unqualified: { serviceAccount: ci/deployer }

x-shorthands:
  - &refused { refused: { policy: estate-boundary, message: does not hold estate app } }
  - &write { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }

setup:
  - apply: [../common/shop.yaml, ../common/settings.yaml]
  - apply: ../../live/kubernetes/estate-boundary.yaml

steps:
  - name: A qualified-only grant admits blue's account alone
    do:
      - run: [estate, grant, app, ci/deployer, --home-cluster, blue, --qualified-only]
      - patch: *write
        cases: [{ as: from-blue }, { as: from-green, expect: *refused }, { as: unqualified, expect: *refused }]

  - name: A grant of both forms also admits any unqualified ci/deployer, and says so
    do:
      - run: [estate, grant, app, ci/deployer, --home-cluster, blue]
        expect: { output: also matches a local ServiceAccount }
      - patch: *write
        cases: [{ as: from-blue }, { as: unqualified }, { as: from-green, expect: *refused }]

  - name: Revoking it takes both forms away
    do:
      - run: [estate, revoke, app, ci/deployer, --home-cluster, blue]
      - patch: *write
        cases: [{ as: from-blue, expect: *refused }, { as: unqualified, expect: *refused }]

probe:
  accept:
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
