# Both hooks run the fencecheck on PATH. Their `args` name the file or folder with the policies.
- id: fencecheck-review
  name: fencecheck review
  description: Fails when an admission policy has a hole, a lockout, an error or a dead part.
  entry: fencecheck review
  args: [policies, --cluster, local]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: fencecheck-diff
  name: fencecheck diff
  description: Fails when the commit changes what an admission policy allows or refuses.
  entry: fencecheck diff --base HEAD
  args: [policies, --cluster, local]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
