name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # The workspace's rust-version.
  RUSTUP_TOOLCHAIN: "1.95.0"
  CARGO_INCREMENTAL: "0"

defaults:
  run:
    shell: bash

jobs:
  platforms:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc, suffix: .exe }
    env:
      CARGO_BUILD_TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy --target "$CARGO_BUILD_TARGET" --no-self-update
      - run: cargo clippy --locked --workspace --all-targets -- --deny warnings
      - run: cargo test --locked --workspace --no-fail-fast
      - run: cargo build --locked --release --package graymq
      # An artifact keeps no file modes, and an archive does.
      - name: Archive the binary
        env:
          BINARY: graymq${{ matrix.suffix }}
        run: tar -czf graymq.tar.gz LICENSE README.md -C "target/$CARGO_BUILD_TARGET/release" "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: graymq-${{ matrix.target }}
          path: graymq.tar.gz
          if-no-files-found: error

  everything:
    name: Official clients, lints and packages
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade suite and the API check build the last release from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - name: Let the container suite make namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      # Ubuntu's chromium is a snap, and the runner has Chrome.
      - run: CHROMIUM_BIN=$(command -v google-chrome) .ci/run

  image:
    name: Image
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag graymq .
      - run: docker run --detach --name graymq --publish 127.0.0.1:9870:9870 graymq --topic Orders
      - run: curl --fail --retry 30 --retry-delay 1 --retry-all-errors http://127.0.0.1:9870/healthz
      - run: docker exec graymq graymq send Orders hello
