#!/usr/bin/env bash
# Usage: onnx-conformance.sh [FILTER] [--refusals]
# Runs ONNX's own node tests through the rlopt that build.sh built.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

packages=$(peers_folder)
PYTHONPATH=$packages python3 "$RLOPT_ROOT/scripts/onnx_node_tests.py" "$RLOPT_BIN/rlopt" "$@"
