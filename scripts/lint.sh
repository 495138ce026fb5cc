#!/usr/bin/env bash
# Checks formatting and lints. The build itself gives C++ -Wall -Wextra -Werror.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
cd "$RLOPT_ROOT"

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

cargo fmt --all --check
cargo fmt --manifest-path fuzz/Cargo.toml --check
cargo clippy --locked --release --workspace --all-targets -- -D warnings
cargo clippy --locked --profile runtime -p rlopt-ffi --features freestanding -- -D warnings
cargo clippy --locked --manifest-path fuzz/Cargo.toml -- -D warnings
files '*.c' '*.cpp' '*.h' '*.hpp' ':!ffi/include/rlopt.h' |
  xargs -0 "clang-format-$LLVM_MAJOR" --dry-run -Werror
files '*.sh' .ci/run | xargs -0 shellcheck

tools=$(pypi_folder ruff==0.17.8 mypy==2.5.0 numpy==2.4.6)
"$tools/bin/ruff" format --check --quiet
"$tools/bin/ruff" check --quiet
files '*.py' ':!ffi/python/tests' |
  PYTHONPATH=$tools:$(dask_folder) xargs -0 python3 -m mypy --cache-dir "$RLOPT_CACHE/mypy"
