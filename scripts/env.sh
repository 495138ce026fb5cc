# shellcheck shell=bash
# Where set-up keeps things, and small helpers. Sourced by the other scripts.

RLOPT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
RLOPT_CACHE=${RLOPT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rlopt}
CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$RLOPT_CACHE/target}
LLVM_MAJOR=22
export RLOPT_ROOT RLOPT_CACHE CARGO_TARGET_DIR LLVM_MAJOR

# Packages unpacked without root come last, so that the system's own win.
export PATH="$PATH:$HOME/.cargo/bin:$RLOPT_CACHE/debian/usr/bin"

say() { printf '%s\n' "$*" >&2; }
die() {
  say "error: $*"
  exit 1
}
have() { command -v "$1" >/dev/null 2>&1; }

# pip, also where Debian's Python came without it and set-up unpacked it.
pip_tool() {
  PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$RLOPT_CACHE/debian/usr/lib/python3/dist-packages" \
    python3 -m pip --disable-pip-version-check "$@"
}
