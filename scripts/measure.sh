#!/usr/bin/env bash
# Usage: measure.sh sizes|levels|compare
# Prints the tables of docs/policies.md, or that of docs/algorithms.md.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
PATH=$RLOPT_BIN:$PATH

# table SCRIPT PROJECT...
table() {
  extract_projects "${@:2}" >&2
  (cd "$RLOPT_PROJECTS/corpus" && "$RLOPT_ROOT/scripts/$1" "${@:2}")
}

case ${1:-} in
sizes)
  table sizes.py leveldb leveldb-bare wabt hunspell flatbuffers rocksdb
  table sizes.py zlib sqlite
  ;;
levels)
  "$RLOPT_ROOT/scripts/projects.py" "$RLOPT_PROJECTS" leveldb lua
  "$RLOPT_ROOT/scripts/levels.py" "$RLOPT_PROJECTS" "$LLVM_MAJOR"
  ;;
compare) table compare.py zeromq leveldb leveldb-bare ;;
*) die "usage: measure.sh sizes|levels|compare" ;;
esac
