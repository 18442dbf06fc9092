name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: scripts/test

  # Windows has no virtual boards, so nothing here reaches one.
  windows:
    runs-on: windows-2025
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: cargo clippy --locked --lib --bins -- -D warnings
      - run: cargo test --locked --test layers
      - name: ST's programs are found where their installers put them
        run: |
          programmer=/c/ST/STM32CubeCLT_1.22.0/STM32CubeProgrammer/bin
          server='/c/Program Files (x86)/STMicroelectronics/stlink_server'
          mkdir -p "$programmer" "$server"
          touch "$programmer/STM32_Programmer_CLI.exe" "$server/stlinkserver.exe"
          # The check itself fails, as an empty file lists no probes.
          cargo run --locked -- --check --json >check.json || true
          jq --exit-status '.toolchain | .package == "STM32CubeCLT" and (.stlink_server | endswith("stlinkserver.exe"))' check.json

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: brew install --cask gcc-arm-embedded
      - run: cargo clippy --locked --lib --bins -- -D warnings
      - run: cargo test --locked --lib --test layers
      - run: cargo run --locked -- demo
      - name: The programmer is found in its app for Apple Silicon
        run: |
          programmer=/Applications/STMicroelectronics/STM32Cube/STM32CubeProgrammer/STM32CubeProgrammer.app/Contents/Resources/bin
          mkdir -p "$programmer"
          touch "$programmer/STM32_Programmer_CLI"
          cargo run --locked -- --check --json >check.json || true
          jq --exit-status '.toolchain.programmer | contains("Contents/Resources/bin")' check.json
