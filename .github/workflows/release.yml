# Builds what a release consists of, and keeps it as one artifact. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  # The workspace's rust-version.
  RUSTUP_TOOLCHAIN: "1.95.0"

defaults:
  run:
    shell: bash

jobs:
  binary:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    env:
      CARGO_BUILD_TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$CARGO_BUILD_TARGET" --no-self-update
      - name: Install the C compiler for a static binary
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${CARGO_BUILD_TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: pip install --requirement tests/interop/requirements-kits.txt pytest
      - run: kits/package binary wheel
      - name: Check that the binary is static
        if: runner.os == 'Linux'
        run: file target/dist/bin/*/graymq | grep static
      - name: Test the wheel
        run: pip install target/dist/*.whl && pytest kits/python/tests
      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.target }}
          path: target/dist
          if-no-files-found: error

  bundle:
    name: Jars and checksums
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: part-*
          merge-multiple: true
          path: target/dist
      - run: kits/package jars go checksums
      - uses: actions/upload-artifact@v4
        with:
          name: graymq-release
          path: |
            target/dist/graymq*
            target/dist/SHA256SUMS
          if-no-files-found: error
