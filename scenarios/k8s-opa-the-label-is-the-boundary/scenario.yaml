version: 1
claim: The same twelve steps hold when the fence is written in Rego, and real OPA serves it as a webhook.

extends:
  scenario: ../k8s-the-label-is-the-boundary/scenario.yaml
  webhooks: { estate-boundary: estate-boundary.choudoufu.intentius.io }
  substitute:
    live/kubernetes/estate-boundary.yaml: live/opa/webhook.yaml
    validatingadmissionpolicy/: validatingwebhookconfiguration/
    validatingadmissionpolicybinding/: validatingwebhookconfiguration/
  actions:
    type-check: { run: [opa, check, --strict, ../../live/opa/fence.rego] }

tools: [opa]
principals:
  opa: { serviceAccount: opa/opa, credential: token }

setup:
  - apply: ../../live/opa/rbac.yaml
  - start: { name: opa, serves: "opa/opa:443", as: opa, run: [sh, ../common/opa.sh, "${port}", "${certDir}", "${kubeconfig}"] }
