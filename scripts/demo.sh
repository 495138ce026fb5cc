#!/usr/bin/env bash
# Trains a policy on three C++ libraries, and builds a fourth, LevelDB, with it and without.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

work=$RLOPT_CACHE/demo
rm -rf "$work"
mkdir -p "$work"
cd "$work"
PATH=$RLOPT_BIN:$PATH
step() { say $'\n'"== $*"; }

step "Fetching GEOS, ZeroMQ and Abseil, and extracting their corpora"
extract_projects geos zeromq abseil

step "Training"
trainer train "$RLOPT_PROJECTS"/corpus/{geos,zeromq,abseil} --from heuristic --budget "${BUDGET:-5m}"

step "Exporting"
trainer export model.onnx

step "Building a LevelDB program with -Oz, then with the policy too"
"$RLOPT_ROOT/scripts/projects.py" "$RLOPT_PROJECTS" leveldb
build() {
  "$RLOPT_ROOT/scripts/link_program.py" "clang++-$LLVM_MAJOR" "$RLOPT_PROJECTS/build/leveldb" \
    "$RLOPT_ROOT/examples/leveldb_workload.cpp" "$@"
}
flags=$(rlopt flags --model model.rlopt)
say "$flags"
build plain
eval "build with-policy $flags"

step "Running both"
plain_output=$(./plain plain.db)
policy_output=$(./with-policy with-policy.db)
[ "$plain_output" = "$policy_output" ] || die "they differ: '$plain_output' and '$policy_output'"

# The first column of `size` is every allocated read-only byte.
linked() { size "$1" | awk 'NR == 2 { print $1 }'; }
echo "Both programs print: $plain_output"
awk -v plain="$(linked plain)" -v policy="$(linked with-policy)" 'BEGIN {
  printf "Linked size, -Oz:         %d bytes\n", plain
  printf "Linked size, with policy: %d bytes (%+.2f%%; not trained on LevelDB)\n",
    policy, 100 * (policy - plain) / plain
}'
echo "Time per decision:        $(rlopt bench model.rlopt)"
say "The run, the model and both programs are in $work"
