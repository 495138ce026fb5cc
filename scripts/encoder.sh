#!/usr/bin/env bash
# Prints the figures of docs/encoder.md. An interrupted run resumes.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
PATH=$RLOPT_BIN:$PATH
runs=$RLOPT_CACHE/runs/encoder

extract_projects "${ALLOCATION_TRAINING[@]}" "${ALLOCATION_UNSEEN[@]}" >&2
cd "$RLOPT_PROJECTS/corpus"
[ -f "$runs/encoder.rlopt" ] || trainer encoder "${ALLOCATION_TRAINING[@]}" \
  --validate "${ALLOCATION_UNSEEN[@]}" --steps 2000 -o "$runs/encoder.onnx"

# compare NAME OPTION...
compare() {
  trainer train "${ALLOCATION_TRAINING[@]}" --problem regalloc-evict --from heuristic \
    --set iterations=20 --set survey=200 --set validation_share=0.25 --set cloning.steps=200 \
    --budget 1day --run "$runs/$1" "${@:2}"
  trainer export "$runs/$1.onnx" --run "$runs/$1" --precision f32 >&2
  echo "$1"
  "$RLOPT_ROOT/scripts/allocation.py" scores --model="$runs/$1.rlopt" {lua,leveldb,hunspell}-O2
}
compare without
compare frozen --encoder "$runs/encoder.onnx" --set tokens=16
