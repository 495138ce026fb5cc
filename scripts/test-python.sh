#!/usr/bin/env bash
# Usage: test-python.sh [from-source] [PYTEST_OPTION...]
# Builds the wheel, installs it into a fresh folder, and runs the Python package's tests on that.
# The wheel takes the library that build.sh built. With `from-source`, it builds its own.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

RLOPT_LIBRARY=$(realpath "$RLOPT_BIN/librlopt_runtime.so.1")
if [ "${1:-}" = from-source ]; then
  RLOPT_LIBRARY=
  shift
fi
tools=$(pypi_folder numpy==2.4.6 pytest==9.2.0)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

RLOPT_LIBRARY=$RLOPT_LIBRARY scripts/wheel.sh "$work" --quiet
pip_tool install --quiet --root-user-action ignore --no-deps --no-index --target "$work/site" \
  "$work"/*.whl
PYTHONPATH=$work/site:$tools python3 -B -m pytest --quiet -p no:cacheprovider -W error \
  ffi/python/tests "$@"
