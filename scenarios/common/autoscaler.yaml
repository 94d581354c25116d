apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: web, namespace: shop }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: web }
  # The autoscaler goes to its minimum with no metrics.
  minReplicas: 4
  maxReplicas: 5
