#!/usr/bin/env bash
# Fuzzes the model loader and the readers of ONNX and TFLite side by side, for $FUZZ_SECONDS.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

PATH=$PATH:$RLOPT_CACHE/cargo-fuzz/bin
if ! have cargo-fuzz; then
  say "Installing cargo-fuzz into $RLOPT_CACHE/cargo-fuzz"
  cargo install --quiet --locked --debug --root "$RLOPT_CACHE/cargo-fuzz" cargo-fuzz
fi

# The sanitizers ship with stable Rust, but their flags are still unstable.
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$RLOPT_CACHE/fuzz/target
cargo fuzz build

# fuzz TARGET SEED...
fuzz() {
  local corpus=$RLOPT_CACHE/fuzz/corpus/$1 log=$RLOPT_CACHE/fuzz/$1.log status=0
  mkdir -p "$corpus"
  cp --parents "${@:2}" "$corpus"
  say "Fuzzing $1; its log is $log"
  cargo fuzz run "$1" "$corpus" -- -max_total_time="${FUZZ_SECONDS:-600}" -timeout=30 \
    -rss_limit_mb=4096 >"$log" 2>&1 || status=$?
  tail -n $((status ? 40 : 2)) "$log"
  return $status
}
fuzz loader tests/fixtures/model-v*/*.rlopt &
loader=$!
fuzz tflite export/tests/fixtures/*/*.tflite &
tflite=$!
status=0
fuzz onnx export/tests/fixtures/*/*.onnx || status=$?
wait $loader || status=$?
wait $tflite || status=$?
exit $status
