#!/usr/bin/env bash
# Benchmarks the runtime against its peers, on features recorded while LevelDB compiles.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"
cd "$RLOPT_ROOT"

wheel=$(pypi_folder --no-deps onnxruntime==1.32.0)
ONNXRUNTIME=$(find "$wheel" -name 'libonnxruntime.so*' | head -n 1)
RLOPT_BENCH=$RLOPT_CACHE/bench
export ONNXRUNTIME RLOPT_BENCH

if [ ! -f "$RLOPT_BENCH/program" ]; then
  say "Recording the features of LevelDB's call sites"
  flags=$("$RLOPT_BIN/rlopt" flags --record "$RLOPT_BENCH/episodes")
  benches/run.sh build leveldb "$RLOPT_BENCH/program" --flags="$flags" >/dev/null
fi
rm -rf "$RLOPT_BENCH/criterion"
cargo bench --locked --workspace --bench peers
