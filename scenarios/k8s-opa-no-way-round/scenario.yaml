version: 1
claim: Every rule of the fence holds in Rego too. When OPA cannot ask who holds an estate, or is down, it fails closed.

extends:
  scenario: ../k8s-no-way-round/scenario.yaml
  webhooks: { estate-boundary: estate-boundary.choudoufu.intentius.io }
  substitute: { live/kubernetes/estate-boundary.yaml: live/opa/webhook.yaml }

tools: [opa]
principals:
  opa: { serviceAccount: opa/opa, credential: token }

setup:
  - apply: ../../live/opa/rbac.yaml
  - start: { name: opa, serves: "opa/opa:443", as: opa, run: [sh, ../common/opa.sh, "${port}", "${certDir}", "${kubeconfig}"] }

steps:
  - name: With no answer from the authorizer, or with OPA down, only the control plane can write
    do:
      - delete: ../../live/opa/rbac.yaml
      - id: writes
        patch: { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }
        cases: [{ as: alice, expect: { errored: { webhook: estate-boundary.choudoufu.intentius.io } } }, { as: scheduler }]
      - stop: opa
      - replay: writes
