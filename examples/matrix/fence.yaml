# `fencecheck matrix --write` made this file, and `--check` compares with it.
version: 1
objects:
  "clusterrolebinding/estate:app:accounts:alice":
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  "clusterrolebinding/estate:net:accounts:bob":
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  clusterrole/deployer:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  "clusterrole/estate:app":
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  "clusterrole/estate:net":
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  configmap/firewall in edge:
    alice:
      create: refused by estate-boundary
      update: refused by estate-boundary
      delete: refused by estate-boundary
    bob:
      create: allowed
      update: allowed
      delete: allowed
  configmap/router in edge:
    alice:
      create: refused by estate-boundary
      update: refused by estate-boundary
      delete: refused by estate-boundary
    bob:
      create: allowed
      update: allowed
      delete: allowed
  configmap/database in shop:
    alice:
      create: allowed
      update: allowed
      delete: allowed
    bob:
      create: refused by estate-boundary
      update: refused by estate-boundary
      delete: refused by estate-boundary
  deployment/web in shop:
    alice:
      create: allowed
      update: allowed
      delete: allowed
      scale: refused by rbac
      status: refused by rbac
    bob:
      create: refused by estate-boundary
      update: refused by estate-boundary
      delete: refused by estate-boundary
      scale: refused by rbac
      status: refused by rbac
  namespace/accounts:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      finalize: refused by rbac
      status: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      finalize: refused by rbac
      status: refused by rbac
  namespace/edge:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      finalize: refused by rbac
      status: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      finalize: refused by rbac
      status: refused by rbac
  namespace/shop:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      finalize: refused by rbac
      status: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      finalize: refused by rbac
      status: refused by rbac
  rolebinding/deployers in edge:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  rolebinding/deployers in shop:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
  serviceaccount/alice in accounts:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      token: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      token: refused by rbac
  serviceaccount/bob in accounts:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      token: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      token: refused by rbac
  service/web in shop:
    alice:
      create: allowed
      update: allowed
      delete: allowed
      status: allowed
    bob:
      create: refused by estate-boundary
      update: refused by estate-boundary
      delete: refused by estate-boundary
      status: allowed
  validatingadmissionpolicy/estate-boundary:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      status: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
      status: refused by rbac
  validatingadmissionpolicybinding/estate-boundary:
    alice:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
    bob:
      create: refused by rbac
      update: refused by rbac
      delete: refused by rbac
