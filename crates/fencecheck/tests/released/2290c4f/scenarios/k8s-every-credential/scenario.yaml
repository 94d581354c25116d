version: 1
name: k8s-every-credential
claim: A grant gives the same verdicts however its holder proves who it is, and a grant to a group admits its members only.

principals:
  alice-impersonated: { serviceAccount: accounts/alice }
  alice-by-token: { serviceAccount: accounts/alice, credential: token }
  alice-by-certificate: { serviceAccount: accounts/alice, credential: certificate }
  alice-by-static-token: { serviceAccount: accounts/alice, credential: static-token }
  bob-impersonated: { serviceAccount: accounts/bob }
  bob-by-token: { serviceAccount: accounts/bob, credential: token }
  bob-by-certificate: { serviceAccount: accounts/bob, credential: certificate }
  bob-by-static-token: { serviceAccount: accounts/bob, credential: static-token }
  member-by-certificate: { user: member-1, groups: [staff, on-call, platform], credential: certificate }
  member-by-static-token: { user: member-2, groups: [staff, platform], credential: static-token }
  member-impersonated: { serviceAccount: accounts/member, groups: [platform] }
  outsider: { user: outsider, groups: [staff], credential: certificate }
  named-like-the-group: { user: platform }
  master: { user: break-glass, groups: ["system:masters"], credential: certificate }
  # With no user, a static token's identity is derived from the token.
  robot: { credential: static-token }

x-shorthands:
  - &refused { refused: { policy: estate-boundary, message: does not hold estate app } }
  - &write { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }

setup:
  - apply: [../common/shop.yaml, ../common/settings.yaml]
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: ../../live/kubernetes/estate-boundary.yaml

steps:
  - name: Alice's grant works under every credential, and Bob is refused under every one
    do:
      - patch: *write
        cases:
          - { as: alice-impersonated }
          - { as: alice-by-token }
          - { as: alice-by-certificate }
          - { as: alice-by-static-token }
          - { as: bob-impersonated, expect: *refused }
          - { as: bob-by-token, expect: *refused }
          - { as: bob-by-certificate, expect: *refused }
          - { as: bob-by-static-token, expect: *refused }

  - name: A grant to the group platform admits its members only
    do:
      - { patch: *write, cases: [{ as: member-by-certificate, expect: *refused }] }
      - run: [estate, grant, app, --group, platform]
      - patch: *write
        cases:
          - { as: member-by-certificate }
          - { as: member-by-static-token }
          - { as: member-impersonated }
          - { as: outsider, expect: *refused }
          - { as: named-like-the-group, expect: *refused }

  - name: A system:masters certificate holds every estate, and the cluster-admin binding lists it as such
    as: master
    do:
      - { patch: *write, dryRun: true }
      - { create: ../common/settings.yaml, set: { /metadata/name: other, /metadata/labels/tofu-estate: never-granted }, dryRun: true }
      - get: clusterrolebinding/cluster-admin
        expect: { fields: { /subjects/0/name: "system:masters" } }
      - run: [estate, list]
        expect: { matches: "Holding every estate: .*Group system:masters" }

  - name: A static token is granted through standard input, under a name that does not give it away
    do:
      - { patch: *write, cases: [{ as: robot, expect: { refused: { policy: estate-boundary, message: "railgrid:static:" } } }] }
      - run: [estate, grant, app, --token-stdin]
        stdin: ${robot.token}
        expect: { output: "User ${robot.user}" }
      - { patch: *write, cases: [{ as: robot }] }

probe:
  accept:
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
