version: 1
name: immutable-field
claim: Once a ConfigMap has a team label, not even an admin can change or remove it.

setup:
  - apply: policy.yaml
  - create: { apiVersion: v1, kind: ConfigMap, metadata: { name: settings } }

steps:
  - name: The label can be set once
    do:
      - label: { object: configmap/settings, labels: { team: shop } }

  - name: After that it stays, while other fields can change
    do:
      - patch: { object: configmap/settings }
        cases:
          - { name: new data, set: { /data/mode: open } }
          - { name: another team, set: { /metadata/labels/team: billing }, expect: { refused: { policy: immutable-team } } }
          - { name: no team, set: { /metadata/labels/team: null }, expect: { refused: { policy: immutable-team } } }
