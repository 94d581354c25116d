version: 1
claim: A new Pod gets its namespace's team, once, and nothing else about it changes. This needs Kubernetes 1.32 or later.

setup:
  - apply: { apiVersion: v1, kind: Namespace, metadata: { name: shop, labels: { team: shop } } }
  - apply: policy.yaml

steps:
  - name: A Pod with no team gets its namespace's
    do:
      - create: pod.yaml
        namespace: shop
        expect: { mutated: { policy: default-team }, equals: labelled-pod.yaml, idempotent: true }

  - name: A Pod with a team of its own, or in a namespace with none, is left alone
    do:
      - create: pod.yaml
        expect: { notMutated: { policy: default-team } }
        cases:
          - { namespace: shop, set: { /metadata/name: other, /metadata/labels/team: net } }
          - { namespace: default }
