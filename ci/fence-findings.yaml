# What `fencecheck review` finds in the fence. Each reason names its row in docs/limits.md.
- policy: estate-boundary
  check: debug-container
  id: 831bf9a8e5
  reason: "Limit 2: subresources are RBAC's job, ephemeral containers too."
- policy: estate-boundary
  check: other-delete
  id: 20f1fd3822
  reason: "Limit 2: subresources are RBAC's job, eviction too."
- policy: estate-boundary
  check: owner
  id: cade76eb6e
  reason: "Limit 5: owned objects are in no estate."
- policy: estate-boundary
  check: scale
  id: a96b7e60e0
  reason: "Limit 2: subresources are RBAC's job. The hardening closes this one."
- policy: estate-boundary
  check: subresource
  id: 7163badd60
  reason: "Limit 2: subresources are RBAC's job, binding and resize too."
