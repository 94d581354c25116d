policies: [policy.yaml]
resources: [resources.yaml]
vapTestSuites:
  - policy: replica-cap
    tests:
      - { object: { kind: Deployment, name: small }, param: { name: cap }, expect: admit }
      - { object: { kind: Deployment, name: large }, param: { name: cap }, expect: deny }
      - { object: { kind: Deployment, name: large }, param: { name: cap }, userInfo: { name: autoscaler }, expect: skip }
      - { object: { kind: Deployment, name: small }, param: { name: blank }, expect: error }
