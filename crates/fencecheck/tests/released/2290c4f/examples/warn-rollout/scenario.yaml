version: 1
name: warn-rollout
claim: A new rule first warns and audits, and refuses the same write once its binding is switched to Deny.

x-shorthands:
  - &service { apiVersion: v1, kind: Service, metadata: { name: web }, spec: { clusterIP: None } }

setup:
  - apply: policy.yaml

steps:
  - name: At first a Service with no owner gets in, with a warning and an audit record
    do:
      - id: no-owner
        create: *service
        dryRun: true
        expect:
          warned: { policy: owner-label, message: needs an owner }
          audited: { policy: owner-label }
      - { create: *service, set: { /metadata/labels/owner: shop }, dryRun: true, expect: { noWarnings: true } }

  - name: With the binding switched to Deny, it is refused
    do:
      - patch: { object: validatingadmissionpolicybinding/owner-label, merge: { spec: { validationActions: [Deny] } } }
      - { replay: no-owner, expect: { refused: { policy: owner-label } } }
