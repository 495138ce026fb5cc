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

# The corpora that the shipped eviction policy trains on, and those that it is measured on.
# shellcheck disable=SC2034
ALLOCATION_TRAINING=({zstd,libwebp,bzip2,brotli,oniguruma,opus,pcre2,openjpeg,mbedtls,libgit2,tree-sitter,box2d,highs,geos}-O2)
# shellcheck disable=SC2034
ALLOCATION_UNSEEN=({lua,zlib,sqlite,leveldb,hunspell}-O2)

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

# Prints a folder for PYTHONPATH that has Dask.
dask_folder() { pypi_folder distributed==2026.11.0; }

# build_crate NAME TARGET_FOLDER [ARGUMENT...]: builds a cargo project of projects.toml for size.
build_crate() {
  CARGO_PROFILE_RELEASE_OPT_LEVEL=z CARGO_TARGET_DIR=$2 cargo build --quiet --locked --release \
    --manifest-path "$RLOPT_PROJECTS/build/$1/source/Cargo.toml" "${@:3}"
}

# Fetches projects from projects.toml, and extracts each as $RLOPT_PROJECTS/corpus/NAME. A name
# that ends in -O2 is that project at that level.
extract_projects() {
  local name build units level
  "$RLOPT_ROOT/scripts/projects.py" "$RLOPT_PROJECTS" "${@%-O2}"
  for name; do
    build=$RLOPT_PROJECTS/build/${name%-O2}
    [[ $name == *-O2 ]] && level=O2 || level=Oz
    [ ! -d "$RLOPT_PROJECTS/corpus/$name" ] || continue
    # Small codegen units make quick rollouts.
    [[ $name == *-whole ]] && units=1 || units=16
    [ -f "$build/compile_commands.json" ] ||
      RUSTC_WRAPPER=$RLOPT_BIN/rlopt RLOPT_CAPTURE=$build CARGO_PROFILE_RELEASE_LTO=false \
        CARGO_PROFILE_RELEASE_CODEGEN_UNITS=$units build_crate "$name" "$build/target"
    "$RLOPT_BIN/trainer" corpus extract "$build" --level "$level" -o "$RLOPT_PROJECTS/corpus/$name"
  done
}
