# The same check in both of a template's forms. Gatekeeper runs the CEL.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: bannedlabel
spec:
  crd:
    spec:
      names: { kind: BannedLabel }
      validation:
        openAPIV3Schema:
          type: object
          properties:
            key: { type: string, default: rule }
            value: { type: string }
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source:
            validations:
              - expression: variables.anyObject.metadata.?labels[?variables.params.key].orValue('') != variables.params.value
                message: That label is banned.
        - engine: Rego
          source:
            version: v1
            rego: |
              package bannedlabel

              violation contains {"msg": "That label is banned."} if {
                input.review.object.metadata.labels[input.parameters.key] == input.parameters.value
              }
