apiVersion: example.com/v1
kind: Widget
metadata: { name: dial, namespace: shop }
spec: { size: 1, parts: [a, b] }
---
apiVersion: v1
kind: Secret
metadata: { name: login, namespace: shop, creationTimestamp: null }
stringData: { password: hunter2-secret, user: root }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
spec:
  replicas: 1
  strategy: {}
  selector: { matchLabels: { role: web } }
  template:
    metadata: { labels: { role: web, tofu-estate: app } }
    spec:
      hostNetwork: false
      tolerations: []
      containers:
        - name: web
          image: web:1
          ports: [{ containerPort: 80 }]
          env: [{ name: EMPTY, value: "" }, { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
          resources: { limits: { cpu: 1000m, memory: 1024Mi }, requests: { cpu: 0.5 } }
      volumes: [{ name: login, secret: { secretName: login, defaultMode: 0644 } }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: store, namespace: shop }
spec:
  serviceName: store
  selector: { matchLabels: { role: store, tofu-estate: app } }
  template:
    metadata: { labels: { role: store, tofu-estate: app } }
    spec: { containers: [{ name: store, image: store }] }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1024Mi } } }
---
apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: Service, metadata: { name: web, namespace: shop }, spec: { type: NodePort, selector: { role: web }, ports: [{ name: a, port: 53 }, { name: b, port: 53, protocol: UDP }] } }
  - { apiVersion: v1, kind: ServiceAccount, metadata: { name: web, namespace: shop } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: text, namespace: shop }, data: { lines: "one\ntwo\n", empty: "" } }
  - { apiVersion: v1, kind: Pod, metadata: { name: bare, namespace: shop }, spec: { containers: [{ name: main, image: bare }] } }
  - { apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: own, namespace: shop }, spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } }
  - { apiVersion: v1, kind: LimitRange, metadata: { name: range, namespace: other }, spec: { limits: [{ type: Container, max: { cpu: 2000m } }] } }
  - { apiVersion: v1, kind: ResourceQuota, metadata: { name: quota, namespace: other }, spec: { hard: { pods: 100 } } }
  - { apiVersion: batch/v1, kind: Job, metadata: { name: once, namespace: shop }, spec: { template: &job { spec: { restartPolicy: Never, containers: [{ name: main, image: job }] } } } }
  - { apiVersion: batch/v1, kind: CronJob, metadata: { name: often, namespace: shop }, spec: { schedule: "0 0 1 1 *", jobTemplate: { spec: { template: *job } } } }
  - { apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: { name: web, namespace: shop }, spec: { maxUnavailable: 1, selector: {} } }
  - { apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: { name: web, namespace: shop }, spec: { podSelector: {}, ingress: [{ ports: [{ port: 80 }] }], egress: [{ to: [{ podSelector: {} }] }] } }
  - { apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: { name: store, namespace: shop }, spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: store } } }
  - { apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: { name: low, namespace: ignored }, value: 0 }
  - { apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: { name: view, namespace: shop }, roleRef: { kind: ClusterRole, name: view, apiGroup: rbac.authorization.k8s.io }, subjects: [{ kind: User, name: a }] }
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: { name: aggregated }
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { rbac.authorization.k8s.io/aggregate-to-view: "true" } }] }
    rules: []
  - { apiVersion: v1, kind: Namespace, metadata: { name: shop } }
  - { apiVersion: v1, kind: Namespace, metadata: { name: other } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Widget, plural: widgets }
  versions:
    - { name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } } }
