version: 1
name: replica-limits
claim: Each tier of namespace has its own limit on replicas, read from a ConfigMap.

setup:
  - apply: [cluster.yaml, policy.yaml]

steps:
  - name: Each tier is held to its own limit
    do:
      - create: deployment.yaml
        cases:
          - { name: 2 in test, namespace: staging, set: { /spec/replicas: 2 } }
          - name: 3 in test
            namespace: staging
            set: { /spec/replicas: 3 }
            expect: { refused: { policy: replica-limit, binding: replica-limit-test, message: At most 2 } }
          - { name: 10 in production, namespace: live, set: { /spec/replicas: 10 } }
          - name: 11 in production
            namespace: live
            set: { /spec/replicas: 11 }
            expect: { refused: { policy: replica-limit, binding: replica-limit-production } }
          - { name: 11 with no tier, set: { /spec/replicas: 11 } }

  - name: Scaling is held to it too
    do:
      - { create: deployment.yaml, namespace: staging }
      - id: scale-to-three
        patch: { object: deployment/web, namespace: staging, subresource: scale, merge: { spec: { replicas: 3 } } }
        dryRun: true
        expect: { refused: { policy: replica-limit } }

  - name: Raising the limit takes effect
    do:
      - patch: { object: configmap/test, merge: { data: { most: "3" } } }
      - { replay: scale-to-three, expect: allowed }
