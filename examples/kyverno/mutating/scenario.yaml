version: 1
name: kyverno-mutating
claim: A MutatingPolicy for Pods changes the templates of their controllers too.

x-shorthands:
  - &spec { restartPolicy: Never, schedulerName: none, containers: [{ name: main, image: "registry.example.com/web:1.0" }] }

setup:
  - apply: policy.yaml

steps:
  - name: A Pod and a CronJob's template lose their service links
    do:
      - create: { apiVersion: v1, kind: Pod, metadata: { name: web }, spec: *spec }
        dryRun: true
        expect: { mutated: { policy: no-service-links }, fields: { /spec/enableServiceLinks: false } }
      - create:
          apiVersion: batch/v1
          kind: CronJob
          metadata: { name: report }
          spec: { schedule: "@daily", jobTemplate: { spec: { template: { spec: *spec } } } }
        dryRun: true
        expect: { mutated: { policy: no-service-links }, fields: { /spec/jobTemplate/spec/template/spec/enableServiceLinks: false } }
