# A rule for each anchor, and for the operators.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pods
spec:
  validationFailureAction: Enforce
  rules:
    - name: condition
      match: &pods { any: [{ resources: { kinds: [Pod] } }] }
      validate:
        message: A canary image is always pulled.
        pattern:
          spec:
            containers:
              - (image): "*:canary"
                imagePullPolicy: Always
    - name: equality
      match: *pods
      validate:
        message: A hostPath is under /data.
        pattern:
          spec:
            =(volumes):
              - =(hostPath): { path: "/data/*" }
    - name: negation
      match: *pods
      validate:
        message: A Pod names no node.
        pattern:
          spec:
            X(nodeName): "null"
    - name: existence
      match: *pods
      validate:
        message: One container is called main.
        pattern:
          spec:
            ^(containers): [{ name: main }]
    - name: global
      match: *pods
      validate:
        message: A private image needs the pull secret.
        pattern:
          spec:
            containers:
              - <(image): "private.example.com/*"
            imagePullSecrets: [{ name: private }]
    - name: operators
      match: *pods
      validate:
        message: A port is 80, or from 1024 to 9000 and not 2375. Memory is at most 1Gi.
        pattern:
          spec:
            containers:
              - =(ports): [{ containerPort: "80 | 1024-9000 & !2375" }]
                =(resources): { =(limits): { =(memory): "<=1Gi" } }
    - name: alternatives
      match: *pods
      validate:
        message: A Pod has a team or an owner.
        anyPattern:
          - metadata: { labels: { team: "?*" } }
          - metadata: { labels: { owner: "?*" } }
