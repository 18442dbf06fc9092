#!/usr/bin/env bash
# Rebuilds logger.elf, whose compiler the tests do not need. Needs `rustup target add thumbv7em-none-eabihf`.
# The file links Ferrous Systems' defmt and defmt-rtt crates (MIT or Apache-2.0).
set -euo pipefail
cd "$(dirname "$0")"
built=$(mktemp -d)
trap 'rm -r "$built"' EXIT

flags=(-Clink-arg=-n -Clink-arg=-Tlink.ld -Clink-arg=-Tdefmt.x "--remap-path-prefix=$PWD=." "$@")
for crates in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$crates=crates")
done
DEFMT_LOG=trace RUSTFLAGS="${flags[*]}" cargo build --locked --release --target thumbv7em-none-eabihf --target-dir "$built"
install -m 644 "$built/thumbv7em-none-eabihf/release/logger" logger.elf
