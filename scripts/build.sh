#!/usr/bin/env bash
# Builds the commands, the C library and the plugin into $RLOPT_BIN.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

# Always the whole workspace: a subset would select other features, and build tract again.
cargo build --locked --release --workspace

# cargo notices changes to the sources, but not a missing object.
object=$RLOPT_BIN/rlopt_runtime.rust.o
[ -f "$object" ] || cargo clean --quiet --profile runtime -p rlopt-ffi
cargo rustc --locked --profile runtime -p rlopt-ffi --features freestanding \
  --crate-type staticlib -- --emit "obj=$object"

if [ "$(readlink "$RLOPT_BIN/src")" != "$RLOPT_ROOT" ]; then
  rm -f "$RLOPT_BIN"/rlopt-llvm*.so
  ln -sfn "$RLOPT_ROOT" "$RLOPT_BIN/src"
fi
majors=$LLVM_MAJOR
! has_llvm "$OLDER_LLVM_MAJOR" || majors+=" $OLDER_LLVM_MAJOR"
make --silent -C "$RLOPT_BIN" -f src/ffi/Makefile -j"$(nproc)" LLVM_MAJORS="$majors"
