#!/usr/bin/env bash
# Usage: measure.sh sizes|tuned|levels|compare|allocation|encoder
# Prints the figures of a page in docs/.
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
tuned)
  extract_projects leveldb lua zlib >&2
  library=$(mktemp -d)
  trap 'rm -rf "$library"' EXIT
  for job in leveldb:3m lua:2m zlib:2m; do
    echo "$job"
    trainer tune "$RLOPT_PROJECTS/corpus/${job%:*}" --library "$library" --budget "${job#*:}"
  done
  ;;
levels)
  "$RLOPT_ROOT/scripts/projects.py" "$RLOPT_PROJECTS" leveldb lua
  "$RLOPT_ROOT/scripts/levels.py" "$RLOPT_PROJECTS" "$LLVM_MAJOR"
  ;;
compare) table compare.py zeromq leveldb leveldb-bare ;;
allocation)
  extract_projects "${ALLOCATION_UNSEEN[@]}" >&2
  (cd "$RLOPT_PROJECTS/corpus" && "$RLOPT_ROOT/scripts/allocation.py" scores "${ALLOCATION_UNSEEN[@]}")
  "$RLOPT_ROOT/scripts/allocation.py" programs "$RLOPT_PROJECTS" "$LLVM_MAJOR"
  ;;
encoder) "$RLOPT_ROOT/scripts/encoder.sh" ;;
*) die "usage: measure.sh sizes|tuned|levels|compare|allocation|encoder" ;;
esac
