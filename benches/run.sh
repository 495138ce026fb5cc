#!/usr/bin/env bash
# Runs the harness in harness/ with the commands that `make build` made. `run.sh --help` says more.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"

PATH=$RLOPT_BIN:$PATH PYTHONPATH=$RLOPT_ROOT/benches exec python3 -P -m harness "$@"
