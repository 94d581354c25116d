version: 1
name: image-registries
claim: Every container of a Pod comes from the company's registry.

x-shorthands:
  - &refused { refused: { policy: image-registries, message: must come from } }
  - &pod
    apiVersion: v1
    kind: Pod
    metadata: { name: web }
    spec:
      schedulerName: none
      containers: [{ name: web, image: "registry.example.com/web:1.0" }]

setup:
  - apply: policy.yaml

steps:
  - name: Only images from the registry are admitted
    do:
      - create: *pod
        cases:
          - name: our registry
          - { name: a public image, set: { /spec/containers/0/image: nginx }, expect: *refused }
          - { name: a lookalike host, set: { /spec/containers/0/image: registry.example.com.example.net/web }, expect: *refused }
          - { name: a second container, set: { /spec/containers/-: { name: side, image: busybox } }, expect: *refused }
          - { name: an init container, set: { /spec/initContainers: [{ name: init, image: busybox }] }, expect: *refused }

  - name: A running Pod cannot be given another image afterwards
    do:
      - create: *pod
      - patch: { object: pod/web, strategic: { spec: { containers: [{ name: web, image: nginx }] } } }
        expect: *refused
      - patch: { object: pod/web, subresource: ephemeralcontainers }
        set: { /spec/ephemeralContainers: [{ name: debug, image: busybox }] }
        expect: *refused
