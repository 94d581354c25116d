version: 1
name: kyverno
claim: Kyverno's policies, applied as they are written, refuse what their rules say and nothing else.

principals:
  contractor: { user: contractor, groups: [contractors] }

x-shorthands:
  - &network { refused: { policy: no-host-network, message: node's network } }
  - &matched { refused: { policy: matching } }
  - &spec
    schedulerName: none
    containers: [{ name: main, image: "registry.example.com/web:1.0" }]
  - &pod { apiVersion: v1, kind: Pod, metadata: { name: web, labels: { team: shop } }, spec: *spec }
  - &deployment
    apiVersion: apps/v1
    kind: Deployment
    metadata: { name: web }
    spec:
      selector: { matchLabels: { team: shop } }
      template: { metadata: { labels: { team: shop } }, spec: *spec }
  - &config { apiVersion: v1, kind: ConfigMap, metadata: { name: settings, namespace: default } }

setup:
  - apply:
      - { apiVersion: v1, kind: Namespace, metadata: { name: shop, labels: { stage: live } } }
      - { apiVersion: v1, kind: ConfigMap, metadata: { name: stored, namespace: default } }
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: { name: config-writer }
        rules: [{ apiGroups: [""], resources: [configmaps], verbs: [create] }]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: { name: config-writer }
        roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: config-writer }
        subjects: [{ apiGroup: rbac.authorization.k8s.io, kind: Group, name: contractors }]
  - apply: policies

steps:
  - name: A ValidatingPolicy covers Pods and their controllers, but for its exception
    do:
      - create: *pod
        set: { /spec/hostNetwork: true }
        cases:
          - { name: a Pod, expect: *network }
          - { name: the exception, set: { /metadata/name: node-agent } }
          - { name: half of the exception, set: { /metadata/name: node-agent, /metadata/namespace: shop }, expect: *network }
      - { create: *deployment, dryRun: true, set: { /spec/template/spec/hostNetwork: true }, expect: *network }

  - name: Each anchor of a pattern
    do:
      - create: *pod
        cases:
          - name: a plain Pod
          - { name: condition met, set: { /spec/containers/0/image: "web:canary", /spec/containers/0/imagePullPolicy: Always } }
          - { name: condition broken, set: { /spec/containers/0/image: "web:canary" }, expect: { refused: { policy: pods, message: canary } } }
          - { name: equality met, set: { /spec/volumes: [{ name: a, emptyDir: {} }, { name: b, hostPath: { path: /data/b } }] } }
          - { name: equality broken, set: { /spec/volumes: [{ name: b, hostPath: { path: /etc } }] }, expect: { refused: { policy: pods, message: hostPath } } }
          - { name: negation broken, set: { /spec/nodeName: one }, expect: { refused: { policy: pods, message: no node } } }
          - { name: existence met, set: { /spec/containers/-: { name: side, image: side } } }
          - { name: existence broken, set: { /spec/containers/0/name: side }, expect: { refused: { policy: pods, message: called main } } }
          - { name: global met, set: { /spec/containers/0/image: private.example.com/web, /spec/imagePullSecrets: [{ name: private }] } }
          - { name: global broken, set: { /spec/containers/0/image: private.example.com/web }, expect: { refused: { policy: pods, message: pull secret } } }
          - { name: the other alternative, set: { /metadata/labels: { owner: shop } } }
          - { name: no alternative, set: { /metadata/labels/team: "" }, expect: { refused: { policy: pods, message: a team or } } }
      - { create: *deployment, dryRun: true, set: { /spec/template/spec/nodeName: one }, expect: { refused: { policy: pods, message: no node } } }

  - name: Each operator of a pattern
    do:
      - create: *pod
        cases:
          - { name: either value, set: { /spec/containers/0/ports: [{ containerPort: 80 }, { containerPort: 1024 }, { containerPort: 9000 }] } }
          - { name: below the range, set: { /spec/containers/0/ports: [{ containerPort: 1023 }] }, expect: &limits { refused: { policy: pods, message: A port is } } }
          - { name: above the range, set: { /spec/containers/0/ports: [{ containerPort: 9001 }] }, expect: *limits }
          - { name: the one left out, set: { /spec/containers/0/ports: [{ containerPort: 2375 }] }, expect: *limits }
          - { name: the same quantity, set: { /spec/containers/0/resources: { limits: { memory: 1024Mi } } } }
          - { name: a greater quantity, set: { /spec/containers/0/resources: { limits: { memory: 1100M } } }, expect: *limits }

  - name: Each field of match
    do:
      - create: *config
        cases:
          - { name: kinds, set: { /metadata/labels/rule: kinds }, expect: *matched }
          - { name: another kind, set: { /metadata/labels/rule: kinds, /kind: ServiceAccount } }
          - { name: an exception, set: { /metadata/labels/rule: kinds, /metadata/name: legacy } }
          - { name: name, set: { /metadata/labels/rule: name, /metadata/name: app-1 }, expect: *matched }
          - { name: another name, set: { /metadata/labels/rule: name, /metadata/name: app-10 } }
          - { name: names, set: { /metadata/labels/rule: names, /metadata/name: two-more }, expect: *matched }
          - { name: none of the names, set: { /metadata/labels/rule: names } }
          - { name: namespaces, set: { /metadata/labels/rule: namespaces, /metadata/namespace: shop }, expect: *matched }
          - { name: another namespace, set: { /metadata/labels/rule: namespaces } }
          - { name: annotations, set: { /metadata/labels/rule: annotations, /metadata/annotations/tier: golden }, expect: *matched }
          - { name: no annotations, set: { /metadata/labels/rule: annotations } }
          - { name: selector, set: { /metadata/labels: { rule: selector, tier: gold } }, expect: *matched }
          - { name: other labels, set: { /metadata/labels: { rule: selector, tier: tin } } }
          - { name: namespaceSelector, set: { /metadata/labels/rule: namespace-selector, /metadata/namespace: shop }, expect: *matched }
          - { name: a namespace with no label, set: { /metadata/labels/rule: namespace-selector } }
          - { name: another operation, set: { /metadata/labels/rule: operations } }
          - { name: subjects, as: contractor, set: { /metadata/labels/rule: subjects }, expect: *matched }
          - { name: another subject, set: { /metadata/labels/rule: subjects } }
          - { name: one of any, set: { /metadata/labels/rule: any, /metadata/name: one }, expect: *matched }
          - { name: none of any, set: { /metadata/labels/rule: any } }
          - { name: each of all, set: { /metadata/labels/rule: all, /metadata/name: one, /metadata/namespace: shop }, expect: *matched }
          - { name: one of all, set: { /metadata/labels/rule: all, /metadata/name: one } }
          - { name: not excluded, set: { /metadata/labels/rule: exclude }, expect: *matched }
          - { name: an excluded namespace, set: { /metadata/labels/rule: exclude, /metadata/namespace: shop } }
          - { name: an excluded user, as: contractor, set: { /metadata/labels/rule: exclude } }
      - { patch: { object: configmap/stored, merge: { metadata: { labels: { rule: operations } } } }, dryRun: true, expect: *matched }

  - name: A Policy audits in its own namespace
    do:
      - create: *deployment
        cases:
          - { name: its namespace, namespace: shop, expect: { audited: { policy: replicas } } }
          - { name: another, expect: { notMatched: { policy: replicas } } }
