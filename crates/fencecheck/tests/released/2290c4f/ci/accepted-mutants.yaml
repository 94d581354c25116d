# Mutants of the shipped policies that cannot change a verdict. `just gate` fails on any other that is missed.
- policy: estate-boundary
  mutant: "failurePolicy: Fail to Ignore"
  reason: No request makes one of its expressions fail, so the setting is never consulted. It guards against later edits.
- policy: estate-owned-objects
  mutant: "failurePolicy: Fail to Ignore"
  reason: No request makes one of its expressions fail, so the setting is never consulted. It guards against later edits.
- policy: estate-owned-objects
  mutant: "matchConstraints.objectSelector: drop the selector"
  reason: Both validations pass when neither side has the label. The selector only saves the server the work.
