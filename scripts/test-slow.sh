#!/usr/bin/env bash
# Runs the tests that `make test` leaves out. They take long, or need large tools: Chromium, sccache,
# and Rust's library for WebAssembly.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

target=wasm32-unknown-unknown
RLOPT_WASM_SYSROOT=$(rustc --print sysroot)
if [ ! -d "$RLOPT_WASM_SYSROOT/lib/rustlib/$target" ]; then
  version=$(rustc --version | cut -d' ' -f2)
  fetched=$RLOPT_CACHE/rust-std-$target-$version
  if [ -d "$fetched/lib" ]; then
    RLOPT_WASM_SYSROOT=$fetched
  elif say "Installing Rust's standard library for $target with rustup" && ! rustup target add $target; then
    have micromamba || die "rustup could not add $target, and there is no micromamba to fetch it"
    say "Installing it from conda-forge into $fetched instead"
    micromamba create --quiet --yes --no-deps -p "$fetched" -c conda-forge "rust-std-$target=$version"
    RLOPT_WASM_SYSROOT=$fetched
  fi
fi
export RLOPT_WASM_SYSROOT
"$RLOPT_ROOT/scripts/test.sh" --test e2e -- --ignored "$@"
