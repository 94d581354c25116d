apiVersion: kyverno.io/v1
kind: Policy
metadata:
  name: replicas
  namespace: shop
spec:
  rules:
    - name: at-least-two
      match: { any: [{ resources: { kinds: [Deployment] } }] }
      validate:
        failureAction: Audit
        cel:
          expressions:
            - { expression: object.spec.replicas >= 2, message: The shop runs two of each. }
