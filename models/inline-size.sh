#!/usr/bin/env bash
# The recipe of inline-size.rlopt. `make policy` runs it; an interrupted run resumes.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"

training=(geos zeromq abseil protobuf boringssl spirv-tools cadical highs box2d lua zstd)
unseen=(leveldb wabt flatbuffers hunspell zlib)
run=$RLOPT_CACHE/runs/inline-size
PATH=$RLOPT_BIN:$PATH

extract_projects "${training[@]}" "${unseen[@]}"
cd "$RLOPT_PROJECTS/corpus"
# The count of iterations ends the run, not the budget, so the result does not depend on the machine.
trainer train "${training[@]}" --run "$run" --seed 0 --set iterations=300 --budget 1day
trainer export "$run/inline-size.onnx" --run "$run"
for project in "${unseen[@]}"; do
  echo "== $project"
  trainer evaluate "$project" --model "$run/inline-size.rlopt"
done
cp "$run/inline-size.rlopt" "$RLOPT_ROOT/models/.partial"
mv "$RLOPT_ROOT/models/.partial" "$RLOPT_ROOT/models/inline-size.rlopt"
