#!/usr/bin/env bash
# Prints the figures of docs/cluster.md.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"

corpus=$("$RLOPT_ROOT/benches/run.sh" extract leveldb)
dask=$(dask_folder)
PATH=$RLOPT_BIN:$PATH PYTHONPATH=$dask python3 "$RLOPT_ROOT/benches/cluster.py" "$corpus"
