name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: x86_64-linux, image: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, platform: aarch64-linux, image: "rust:1.95-bookworm" }
          - { runner: macos-15, platform: aarch64-macos }
          - { runner: macos-15-intel, platform: x86_64-macos }
    runs-on: ${{ matrix.runner }}
    # A program needs the glibc that it was built with, so Linux builds on an older one than the runner has.
    container: ${{ matrix.image }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: taiki-e/install-action@v2
        with:
          tool: just
      - run: just dist
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: target/dist/fencecheck-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum fencecheck-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes fencecheck-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
