apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: { name: no-node-ports }
policies: [policy.yaml]
resources: [resources.yaml]
values:
  namespaceSelector: [{ name: shop, labels: { tier: production } }]
results:
  - { policy: no-node-ports, isValidatingAdmissionPolicy: true, kind: Service, resources: [shop/inside], result: pass }
  - { policy: no-node-ports, isValidatingAdmissionPolicy: true, kind: Service, resources: [shop/outside], result: fail }
  - { policy: no-node-ports, isValidatingAdmissionPolicy: true, kind: Service, resources: [lab/outside], result: skip }
