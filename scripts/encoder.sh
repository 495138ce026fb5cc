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
  --validate "${ALLOCATION_UNSEEN[@]}" --steps 40000 -o "$runs/encoder.onnx"

# The shipped policy is the 80th iteration of the same run without an encoder.
trainer train "${ALLOCATION_TRAINING[@]}" --problem regalloc-evict --from heuristic \
  --encoder "$runs/encoder.onnx" --set tokens=16 --set iterations=80 --budget 1day --run "$runs/policy"
trainer export "$runs/policy.onnx" --run "$runs/policy" >&2
"$RLOPT_ROOT/scripts/allocation.py" scores --model="$runs/policy.rlopt" "${ALLOCATION_UNSEEN[@]}"
