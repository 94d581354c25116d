# What `fencecheck review` finds in the fence. Each reason names its number in docs/limits.md.
- policy: estate-boundary
  check: debug-container
  id: 7c0d4def-c2442fc5
  reason: "Limit 2: subresources are RBAC's job, ephemeral containers too."
- policy: estate-boundary
  check: other-delete
  id: baaa58a0-ce33908e
  reason: "Limit 2: subresources are RBAC's job, eviction too."
- policy: estate-boundary
  check: owner
  id: 1a064dcb-84611a9b
  reason: "Limit 5: owned objects are in no estate."
- policy: estate-boundary
  check: scale
  id: 6e61493d-94c026bf
  reason: "Limit 2: subresources are RBAC's job. The hardening closes this one."
- policy: estate-boundary
  check: subresource
  id: 3d894923-591e6084
  reason: "Limit 2: subresources are RBAC's job, binding too."
