# A constraint for each field of `match`, and for each action. Each bans its own name as the `rule` label.
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: kinds }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }] }
  parameters: { value: kinds }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: scope }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap, Namespace] }], scope: Cluster }
  parameters: { value: scope }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: namespaces }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap, Namespace] }], namespaces: ["sh*"] }
  parameters: { value: namespaces }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: excluded-namespaces }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }], excludedNamespaces: ["*op"] }
  parameters: { value: excluded-namespaces }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: label-selector }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }], labelSelector: { matchLabels: { tier: gold } } }
  parameters: { value: label-selector }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: namespace-selector }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }], namespaceSelector: { matchLabels: { stage: live } } }
  parameters: { value: namespace-selector }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: name }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }], name: "app-*" }
  parameters: { value: name }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: source }
spec:
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }], source: Original }
  parameters: { value: source }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: warning }
spec:
  enforcementAction: warn
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }] }
  parameters: { value: warning }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: BannedLabel
metadata: { name: dry-run }
spec:
  enforcementAction: dryrun
  match: { kinds: [{ apiGroups: [""], kinds: [ConfigMap] }] }
  parameters: { value: dry-run }
