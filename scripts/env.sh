# shellcheck shell=bash
# Where set-up keeps things, and small helpers. Sourced by the other scripts.

RLOPT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
RLOPT_CACHE=${RLOPT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rlopt}
CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$RLOPT_CACHE/target}
RLOPT_BIN=$CARGO_TARGET_DIR/release
RLOPT_PROJECTS=$RLOPT_CACHE/projects
LLVM_MAJOR=22
OLDER_LLVM_MAJOR=19
export RLOPT_ROOT RLOPT_CACHE CARGO_TARGET_DIR RLOPT_BIN RLOPT_PROJECTS LLVM_MAJOR OLDER_LLVM_MAJOR

# What was unpacked without root comes last, so that the system's own programs win.
export PATH="$PATH:$HOME/.cargo/bin:$RLOPT_CACHE/debian/bin"

say() { printf '%s\n' "$*" >&2; }
die() {
  say "error: $*"
  exit 1
}
have() { command -v "$1" >/dev/null 2>&1; }

has_llvm_headers() { have "llvm-config-$1" && [ -f "$("llvm-config-$1" --includedir)/llvm/Pass.h" ]; }
has_llvm() { have "clang++-$1" && has_llvm_headers "$1"; }

gcc_plugin_headers() { echo "$(dirname "$(gcc -print-libgcc-file-name)")/plugin/include"; }

# Lets examples/gcc find those headers, and GMP's that they include, also where set-up unpacked them.
export_gcc_plugin_headers() {
  local root=$RLOPT_CACHE/debian
  [ -d "$root$(gcc_plugin_headers)" ] || return 0
  GCC_HEADERS=$root$(gcc_plugin_headers)
  CPLUS_INCLUDE_PATH=$root/usr/include:$root/usr/include/$(gcc -print-multiarch)
  export GCC_HEADERS CPLUS_INCLUDE_PATH
}

# pip, also where Debian's Python came without it and set-up unpacked it.
pip_tool() {
  PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$RLOPT_CACHE/debian/usr/lib/python3/dist-packages" \
    python3 -m pip --disable-pip-version-check "$@"
}

# Installs pinned packages from PyPI into a folder of their own, once, and prints that folder.
pypi_folder() {
  local folder
  folder=$RLOPT_CACHE/pypi/$(printf '%s_' "$@" | tr -cs 'A-Za-z0-9._' -)
  if [ ! -d "$folder" ]; then
    say "Installing $* from PyPI into $folder"
    rm -rf "$folder.partial"
    pip_tool install --quiet --root-user-action ignore --target "$folder.partial" "$@" >&2 || return
    mv "$folder.partial" "$folder"
  fi
  echo "$folder"
}

# Prints a folder for PYTHONPATH that has Meson, with its command in `bin`.
meson_folder() { pypi_folder meson==1.9.1; }

# Prints a folder for PYTHONPATH that has Dask.
dask_folder() { pypi_folder distributed==2026.11.0; }

# Prints a folder for PYTHONPATH that has the runtimes which the benchmarks compare with.
peers_folder() { pypi_folder ai-edge-litert==2.4.1 onnx==1.24.0 onnxruntime==1.32.0; }
