version: 1
name: gatekeeper
claim: Gatekeeper's constraints, applied as they are written, refuse what they match and nothing else.

x-shorthands:
  - &config { apiVersion: v1, kind: ConfigMap, metadata: { name: settings, namespace: default } }
  - &namespace { apiVersion: v1, kind: Namespace, metadata: { name: office } }

setup:
  - apply:
      - { apiVersion: v1, kind: Namespace, metadata: { name: shop, labels: { stage: live } } }
      - { apiVersion: v1, kind: Namespace, metadata: { name: exempt, labels: { admission.gatekeeper.sh/ignore: "yes" } } }
  - apply: policies

steps:
  - name: Each field of match
    do:
      - create: *config
        cases:
          - { name: kinds, set: { /metadata/labels/rule: kinds }, expect: { refused: { policy: kinds, message: is banned } } }
          - { name: another kind, set: { /metadata/labels/rule: kinds, /kind: ServiceAccount } }
          - { name: an exempt namespace, set: { /metadata/labels/rule: kinds, /metadata/namespace: exempt } }
          - { name: another scope, set: { /metadata/labels/rule: scope } }
          - { name: namespaces, set: { /metadata/labels/rule: namespaces, /metadata/namespace: shop }, expect: { refused: { policy: namespaces } } }
          - { name: another namespace, set: { /metadata/labels/rule: namespaces } }
          - { name: not excluded, set: { /metadata/labels/rule: excluded-namespaces }, expect: { refused: { policy: excluded-namespaces } } }
          - { name: excluded, set: { /metadata/labels/rule: excluded-namespaces, /metadata/namespace: shop } }
          - { name: labelSelector, set: { /metadata/labels: { rule: label-selector, tier: gold } }, expect: { refused: { policy: label-selector } } }
          - { name: other labels, set: { /metadata/labels/rule: label-selector } }
          - { name: namespaceSelector, set: { /metadata/labels/rule: namespace-selector, /metadata/namespace: shop }, expect: { refused: { policy: namespace-selector } } }
          - { name: a namespace with no label, set: { /metadata/labels/rule: namespace-selector } }
          - { name: name, set: { /metadata/labels/rule: name, /metadata/name: app-1 }, expect: { refused: { policy: name } } }
          - { name: another name, set: { /metadata/labels/rule: name } }
          - { name: source, set: { /metadata/labels/rule: source }, expect: { refused: { policy: source } } }
      - create: *namespace
        cases:
          - { name: scope, set: { /metadata/labels/rule: scope }, expect: { refused: { policy: scope } } }
          - { name: a Namespace by its own name, set: { /metadata/labels/rule: namespaces, /metadata/name: shed }, expect: { refused: { policy: namespaces } } }
          - { name: a Namespace of another name, set: { /metadata/labels/rule: namespaces } }

  - name: The actions that do not deny
    do:
      - create: *config
        cases:
          - { name: warn, set: { /metadata/labels/rule: warning }, expect: { warned: { policy: warning } } }
          - { name: dryrun, set: { /metadata/labels/rule: dry-run }, expect: { audited: { policy: dry-run }, noWarnings: true } }

  - name: Rego sees what the cluster holds now
    do:
      - { create: tests/copy.yaml, dryRun: true }
      - create: tests/shop.yaml
      - { create: tests/copy.yaml, expect: { refused: { policy: unique-host, message: belongs to default/shop } } }
