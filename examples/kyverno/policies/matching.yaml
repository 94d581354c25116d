# A rule for each field of `match`. Each refuses the objects that it matches and that have its name as their `rule` label.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: matching
spec:
  validationFailureAction: Enforce
  rules:
    - name: kinds
      match: { any: [{ resources: { kinds: [v1/ConfigMap, "networking.k8s.io/*/Ingress"] } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!kinds" } } } }
    - name: name
      match: { resources: { kinds: [ConfigMap], name: "app-?" } }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!name" } } } }
    - name: names
      match: { any: [{ resources: { kinds: [ConfigMap], names: [one, "two-*"] } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!names" } } } }
    - name: namespaces
      match: { any: [{ resources: { kinds: [ConfigMap], namespaces: ["sh*"] } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!namespaces" } } } }
    - name: annotations
      match: { any: [{ resources: { kinds: [ConfigMap], annotations: { tier: "gold*" } } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!annotations" } } } }
    - name: selector
      match: { any: [{ resources: { kinds: [ConfigMap], selector: { matchLabels: { tier: gold } } } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!selector" } } } }
    - name: namespace-selector
      match: { any: [{ resources: { kinds: [ConfigMap], namespaceSelector: { matchLabels: { stage: live } } } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!namespace-selector" } } } }
    - name: operations
      match: { any: [{ resources: { kinds: [ConfigMap], operations: [UPDATE] } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!operations" } } } }
    - name: subjects
      match: { any: [{ resources: { kinds: [ConfigMap] }, subjects: [{ kind: Group, name: contractors }] }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!subjects" } } } }
    - name: any
      match: { any: [{ resources: { kinds: [ConfigMap], names: [one] } }, { resources: { kinds: [ConfigMap], namespaces: [shop] } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!any" } } } }
    - name: all
      match: { all: [{ resources: { kinds: [ConfigMap], names: [one] } }, { resources: { kinds: [ConfigMap], namespaces: [shop] } }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!all" } } } }
    - name: exclude
      match: { any: [{ resources: { kinds: [ConfigMap] } }] }
      exclude: { any: [{ resources: { namespaces: [shop] } }, { subjects: [{ kind: User, name: contractor }] }] }
      validate: { pattern: { metadata: { =(labels): { =(rule): "!exclude" } } } }
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: legacy
  namespace: default
spec:
  exceptions: [{ policyName: matching, ruleNames: [kinds] }]
  # Kyverno ignores an exception's `operations`.
  match: { any: [{ resources: { kinds: [ConfigMap], names: [legacy], operations: [UPDATE] } }] }
