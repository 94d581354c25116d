# Rego with a lib, which reads the cluster's other objects.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: uniquehost
spec:
  crd:
    spec:
      names: { kind: UniqueHost }
  targets:
    - target: admission.k8s.gatekeeper.sh
      libs:
        - |
          package lib.ingress

          hosts(ingress) = {rule.host | rule := ingress.spec.rules[_]}
      rego: |
        package uniquehost

        import data.lib.ingress

        violation[{"msg": msg}] {
          own := input.review.object
          other := data.inventory.namespace[namespace]["networking.k8s.io/v1"].Ingress[name]
          [namespace, name] != [own.metadata.namespace, own.metadata.name]
          shared := ingress.hosts(own) & ingress.hosts(other)
          msg := sprintf("%v belongs to %v/%v", [shared[_], namespace, name])
        }
