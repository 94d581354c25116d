apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
tests:
  - name: unique-host
    template: ../policies/unique-host.yaml
    constraint: ../policies/unique-host-constraint.yaml
    cases:
      - name: the first of its host
        object: shop.yaml
        assertions: [{ violations: no }]
      - name: the second of its host
        object: copy.yaml
        inventory: [shop.yaml]
        assertions: [{ violations: yes, message: belongs to default/shop }]
