#!/usr/bin/env bash
# Usage: wheel.sh FOLDER [PIP_OPTION...]
# Builds the Python package's wheel in FOLDER. Its C library is built too, unless RLOPT_LIBRARY
# names one.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

folder=${1:?usage: wheel.sh FOLDER [PIP_OPTION...]}
backend=$(pypi_folder hatchling==1.33.0)
PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$backend pip_tool wheel --no-deps --no-build-isolation \
  --wheel-dir "$folder" "${@:2}" "$RLOPT_ROOT/ffi/python"
