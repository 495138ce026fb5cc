#!/usr/bin/env bash
# Usage: recipe.sh inline-size|inline-size-rust|regalloc-evict
# Trains that shipped policy again, and replaces its file. An interrupted run resumes.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"

name=${1:-}
case $name in
inline-size)
  settings=(--set iterations=300)
  training=(geos zeromq abseil protobuf boringssl spirv-tools cadical highs box2d lua zstd libwebp
    abseil-bare zeromq-aarch64 lua-aarch64)
  ;;
inline-size-rust)
  settings=(--set iterations=100 --set validation_interval=10 --set cloning.exploration=0.2)
  training=(hexyl-whole sd hexyl)
  ;;
regalloc-evict)
  settings=(--problem regalloc-evict --set iterations=80)
  training=("${ALLOCATION_TRAINING[@]}")
  ;;
*) die "usage: recipe.sh inline-size|inline-size-rust|regalloc-evict" ;;
esac
run=$RLOPT_CACHE/runs/$name
PATH=$RLOPT_BIN:$PATH

extract_projects "${training[@]}"
cd "$RLOPT_PROJECTS/corpus"
# As one unit, this crate takes as long to compile as all the others together.
[ "$name" != inline-size-rust ] || sed -i '\|"clap_builder/0",|d' hexyl-whole/corpus_description.json
# The count of iterations ends the run, not the budget, so the machine's speed changes nothing.
trainer train "${training[@]}" --from heuristic --seed 0 "${settings[@]}" \
  --budget 1day --run "$run"
trainer export "$run/$name.onnx" --run "$run"
cp "$run/$name.rlopt" "$RLOPT_ROOT/models/.partial"
mv "$RLOPT_ROOT/models/.partial" "$RLOPT_ROOT/models/$name.rlopt"
