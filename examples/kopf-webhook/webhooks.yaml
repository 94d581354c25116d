apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: { name: guard }
webhooks:
  - name: owner.guard.example.com
    clientConfig:
      service: { namespace: guard-system, name: guard, path: /owner }
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE] }
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: guard }
webhooks:
  - name: passwords.guard.example.com
    clientConfig:
      service: { namespace: guard-system, name: guard, path: /passwords }
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE] }
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
