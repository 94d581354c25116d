name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    # This image has Rust, Docker, kind and Chromium.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: taiki-e/install-action@v2
        with:
          tool: just
      - uses: actions/cache@v5
        with:
          path: ~/.cache/fencecheck
          key: fencecheck-${{ hashFiles('crates/cluster/src/pins.rs') }}
      - run: just lint
      - run: just test
      - run: just gate --cluster kind
      - run: just test-kind
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: reports
          path: target/reports

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo check --locked --all-targets
