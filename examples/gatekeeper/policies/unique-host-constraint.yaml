apiVersion: constraints.gatekeeper.sh/v1beta1
kind: UniqueHost
metadata: { name: unique-host }
spec:
  match: { kinds: [{ apiGroups: [networking.k8s.io], kinds: [Ingress] }] }
