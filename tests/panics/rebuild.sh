#!/usr/bin/env bash
# Rebuilds the two ELF files, whose compiler the tests do not need. Needs `rustup target add thumbv7em-none-eabi`.
# They link Rust's core library (MIT or Apache-2.0). Arguments go to cargo.
set -euo pipefail
cd "$(dirname "$0")"
built=$(mktemp -d)
trap 'rm -r "$built"' EXIT

export RUSTFLAGS="-Clink-arg=-n -Clink-arg=-T../rtt/logger/link.ld --remap-path-prefix=$PWD=. ${RUSTFLAGS:-}"
for profile in dev:debug release:release; do
    cargo build --profile "${profile%:*}" --target thumbv7em-none-eabi --target-dir "$built" "$@"
    install -m 644 "$built/thumbv7em-none-eabi/${profile#*:}/panics" "${profile#*:}.elf"
done
