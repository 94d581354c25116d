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
        with:
          # The commit before a pull request's merge commit is its base.
          fetch-depth: 2
      - uses: OWNER/fencecheck@v0.1.0
        with:
          args: review policy.yaml --cluster local
      # The action has put fencecheck on PATH. Exit 1 is a changed answer, which the step summary shows to the reviewer.
      - run: fencecheck diff policy.yaml --base HEAD^ --cluster local || [ $? = 1 ]
      - run: fencecheck run --both --strict --cluster local --html report.html
      - run: fencecheck mutate --cluster local --baseline baseline.yaml
      - run: fencecheck probe --cluster local
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: report
          path: report.html
