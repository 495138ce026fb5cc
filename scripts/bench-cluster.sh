#!/usr/bin/env bash
# Prints the figures of docs/cluster.md.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

extract_projects leveldb >&2
dask=$(dask_folder)
PATH=$RLOPT_BIN:$PATH PYTHONPATH=$dask \
  python3 "$RLOPT_ROOT/scripts/bench_cluster.py" "$RLOPT_PROJECTS/corpus/leveldb"
