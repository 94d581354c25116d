# Copy this to .github/workflows/policies.yml, and set the repository variable FENCECHECK_GIT to fencecheck's Git URL.
name: policies

on: [pull_request]

permissions:
  contents: read

jobs:
  fencecheck:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/cache@v4
        id: cache
        with:
          path: |
            ~/.cargo/bin/fencecheck
            ~/.cache/fencecheck
          # Change the key to upgrade.
          key: fencecheck-0.1.0
      - if: steps.cache.outputs.cache-hit != 'true'
        run: rustup update stable && cargo +stable install --locked --git "${{ vars.FENCECHECK_GIT }}" fencecheck
      - run: fencecheck run --both --strict --cluster local --html report.html
      - run: fencecheck mutate --cluster local --baseline baseline.yaml
      - run: fencecheck probe --cluster local
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
