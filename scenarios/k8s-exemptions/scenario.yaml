version: 1
name: k8s-exemptions
claim: >-
  Behind the fence the real controllers still make their copies and collect garbage, and a node is exempt.
  Living in kube-system exempts nobody, and a distribution's own controllers need a grant.

principals:
  alice: { serviceAccount: accounts/alice }
  bob: { serviceAccount: accounts/bob }
  node: { user: "system:node:worker-1", groups: ["system:nodes"] }
  add-on: { serviceAccount: kube-system/add-on }
  pod-groups: { user: "system:serviceaccount:kube-system:podgroup-protection-controller" }
  resource-pools: { user: "system:serviceaccount:kube-system:resourcepoolstatusrequest-controller" }
  openshift: { user: "system:serviceaccount:openshift-infra:namespace-security-allocation-controller" }
  eks-cloud: { user: "eks:cloud-controller-manager" }
  eks-fargate: { user: "eks:fargate-scheduler" }
  k3s: { user: "system:k3s-controller" }
  k3s-cloud: { user: k3s-cloud-controller-manager }
  gke-ingress: { user: "system:controller:glbc" }

setup:
  - apply: [../common/shop.yaml, ../common/settings.yaml]
  - apply: ../../live/kubernetes/estate-grant.yaml
    substitute: { ESTATE: app, NAMESPACE: accounts, ACCOUNT: alice }
  - apply: [../../live/kubernetes/estate-boundary.yaml, ../../live/kubernetes/estate-owned-objects.yaml]

steps:
  - name: Controllers with no grant make Pods, Endpoints and volume claims that carry the label
    do:
      - { as: alice, apply: [../common/deployment.yaml, ../common/service.yaml, ../common/statefulset.yaml] }
      - { list: { kind: pods, namespace: shop, selector: tofu-estate=app }, expect: { count: 2 }, eventually: 20s }
      - get: { object: endpoints/web, namespace: shop }
        expect: &unowned-copy { fields: { /metadata/labels/tofu-estate: app }, absent: [/metadata/ownerReferences] }
        eventually: 20s
      - { get: { object: pvc/data-store-0, namespace: shop }, expect: *unowned-copy, eventually: 20s }

  - name: The garbage collector and the other controllers clear up after a delete
    do:
      - { as: alice, delete: [../common/deployment.yaml, ../common/service.yaml, ../common/statefulset.yaml], cascade: foreground }
      - { list: { kind: pods, namespace: shop }, expect: { count: 0 }, eventually: 20s }
      - { list: { kind: endpoints, namespace: shop }, expect: { count: 0 }, eventually: 20s }
      # Removing the foreground finalizer is the garbage collector's write to an object of the estate.
      - { get: { object: deployment/web, namespace: shop }, expect: notFound, eventually: 20s }

  - name: A node is exempt
    as: node
    do:
      - patch: { object: configmap/settings, namespace: shop, merge: { data: { mode: open } } }

  - name: An add-on in kube-system is not, until it is granted the estate
    as: add-on
    do:
      - id: add-on-writes
        patch: { object: configmap/settings, namespace: shop, merge: { data: { mode: managed } } }
        expect: { refused: { policy: estate-boundary, message: "kube-system:add-on does not hold estate app" } }
      - { get: { object: configmap/settings, namespace: shop }, expect: { fields: { /data/mode: open } } }
      - as: admin
        apply: ../../live/kubernetes/estate-grant.yaml
        substitute: { ESTATE: app, NAMESPACE: kube-system, ACCOUNT: add-on }
      - { replay: add-on-writes, expect: allowed }

  - name: The controllers of newer servers are exempt
    do:
      - label: &label { object: configmap/settings, namespace: shop, labels: { seen: "yes" } }
        cases: [{ as: pod-groups }, { as: resource-pools }]

  - name: A distribution's controllers are not, until estate-distributions.yaml grants them every estate
    do:
      - label: *label
        cases: &distributions
          [{ as: openshift }, { as: eks-cloud }, { as: eks-fargate }, { as: k3s }, { as: k3s-cloud }, { as: gke-ingress }]
        expect: &refused { refused: { policy: estate-boundary } }
      - apply: ../../live/kubernetes/estate-distributions.yaml
      - { label: *label, cases: *distributions }
      - { as: bob, label: *label, expect: *refused }

probe:
  accept:
    - { route: delete-namespace, reason: "Limit 6: deleting a namespace deletes what is in it." }
