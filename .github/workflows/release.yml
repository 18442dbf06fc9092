# A tag such as v0.1.0 drafts a release with a wheel, a binary and an MCP bundle for each system, the Claude Code
# plugin, and server.json.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version in Cargo.toml
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  test:
    needs: version
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Name the server in the wheel's description, where the MCP Registry looks for it
        run: |
          printf '\n<!-- mcp-name: io.github.%s/stlink-witness -->\n' "$GITHUB_REPOSITORY_OWNER" >>README.md
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95.0"
          manylinux: "2_28"
          args: --release --locked --out wheels
      - name: Install the wheel and run it
        run: |
          python -m pip install wheels/*.whl
          stlink-witness --version
          if [[ $RUNNER_OS != Windows ]]; then stlink-witness demo; fi
      - name: Pack the wheel's binary by itself
        run: |
          mkdir dist
          cp wheels/*.whl dist/
          python -m zipfile --extract wheels/*.whl unpacked
          mv unpacked/*.data/scripts binary
          chmod +x binary/*
          cp LICENSE binary/
          tar -czf "dist/stlink-witness-$GITHUB_REF_NAME-$TARGET.tar.gz" -C binary .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: scripts/release "$GITHUB_REPOSITORY_OWNER" dist
      - name: Check the bundles, the plugin and server.json against their published schemas
        run: |
          npm ci --prefix tests/node
          grep -ho 'https://[^"]*\.json' server.json packaging/plugin/.claude-plugin/*.json |
            xargs curl --fail --location --create-dirs --output-dir schemas --remote-name-all
          scripts/check-release dist schemas
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
