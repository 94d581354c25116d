# Copy this to .github/workflows/policies.yml. Replace OWNER with the owner of fencecheck's repository.
name: policies

on:
  pull_request:
  # A pull request can use only the caches of its base branch.
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  fencecheck:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: OWNER/fencecheck@v0.1.0
        with:
          args: run --both --strict --cluster local --html report.html
      # The action has put fencecheck on PATH.
      - run: fencecheck review policy.yaml --cluster local
      - run: fencecheck mutate --cluster local --baseline baseline.yaml
      - run: fencecheck probe --cluster local
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: report
          path: report.html
