# Only Kyverno looks up who holds a role, so each request that these rules could match is untested.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: by-role
spec:
  validationFailureAction: Enforce
  rules:
    - name: roles
      match: { any: [{ resources: { kinds: [Deployment] }, roles: ["shop:deployer"] }] }
      validate: { pattern: { spec: { replicas: "<5" } } }
    - name: cluster-roles
      match: { any: [{ resources: { kinds: [Deployment] }, clusterRoles: [edit] }] }
      validate: { pattern: { spec: { replicas: "<10" } } }
