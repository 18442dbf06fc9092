#!/usr/bin/env bash
# Rebuilds the two ELF files, whose compiler the tests do not need. Needs `rustup target add thumbv7em-none-eabihf`.
# Arguments go to cargo. The files link the crates in Cargo.toml (each MIT or Apache-2.0).
set -euo pipefail
cd "$(dirname "$0")"
built=${CARGO_TARGET_DIR:-$(mktemp -d)}

flags=(-L. -Clink-arg=-Tlink.x -Clink-arg=-Tdefmt.x "--remap-path-prefix=$PWD=." "--remap-path-prefix=$built=built")
flags+=("--remap-path-prefix=$(rustc --print sysroot)=/rustc")
for crates in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$crates=/.cargo/crates")
done
for name in defmt_test embedded_test; do
    own=()
    [[ $name == defmt_test ]] || own=(-Clink-arg=-Tembedded-test.x)
    DEFMT_LOG=info RUSTFLAGS="${flags[*]}" cargo rustc --locked --release --target thumbv7em-none-eabihf --target-dir "$built" \
        --test "$name" "$@" -- "${own[@]}"
    find "$built" -type f -name "$name-*" ! -name '*.*' -exec install -m 644 {} "$name.elf" \;
done
