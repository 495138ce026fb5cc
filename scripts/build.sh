#!/usr/bin/env bash
# Builds the commands, the C library and the plugin into $RLOPT_BIN.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

# Always the whole workspace: a subset would select other features, and build tract again.
cargo build --locked --release --workspace

compilers=("clang-$LLVM_MAJOR")
if has_llvm "$OLDER_LLVM_MAJOR"; then
  compilers+=("clang-$OLDER_LLVM_MAJOR")
fi
"$RLOPT_BIN/build-plugin" "$RLOPT_BIN" "${compilers[@]}"
make --silent -C "$RLOPT_BIN" -f "$RLOPT_ROOT/ffi/Makefile"
