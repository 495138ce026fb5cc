#!/usr/bin/env bash
# Usage: build.sh [cli]
# Builds the commands, the C library and the plugin into $RLOPT_BIN. `cli` leaves out the trainer.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

# Any other subset of the workspace would select other features, and build tract again.
crates=(--workspace)
[ "${1:-}" != cli ] || crates=(-p rlopt-cli -p rlopt-toolchain)
compilers=("clang-$LLVM_MAJOR")
if has_llvm "$OLDER_LLVM_MAJOR"; then
  compilers+=("clang-$OLDER_LLVM_MAJOR")
fi

# A plugin takes one core for a minute, so the other crates are built meanwhile.
cargo build --locked --release "${crates[@]}" --bin build-plugin
"$RLOPT_BIN/build-plugin" "$RLOPT_BIN" "${compilers[@]}" &
plugins=$!
status=0
cargo build --locked --release "${crates[@]}" || status=$?
wait $plugins
[ $status = 0 ] || exit $status
make --silent -C "$RLOPT_BIN" -f "$RLOPT_ROOT/ffi/Makefile"
