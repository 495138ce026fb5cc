#!/usr/bin/env bash
# Runs the tests on what build.sh built. Arguments go to `cargo test`.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

cargo test --locked --release --workspace "$@"
