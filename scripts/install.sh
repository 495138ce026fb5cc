#!/usr/bin/env bash
# Usage: install.sh PREFIX [cli]
# Installs what build.sh built. `cli` leaves out the trainer. Nothing installed refers to the checkout.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

prefix=${1:?usage: install.sh PREFIX [cli]}
prefix=${DESTDIR:-}${prefix/#\~/$HOME}
version=$("$RLOPT_BIN/rlopt" --version | cut -d' ' -f2)

# put FOLDER FILE...: renames over what is there, which a running compiler may have mapped.
put() {
  local folder=$prefix/$1 file
  mkdir -p "$folder"
  for file in "${@:2}"; do
    cp --reflink=auto "$file" "$folder/.partial"
    mv "$folder/.partial" "$folder/${file##*/}"
  done
}

commands=(rlopt)
if [ "${2:-}" != cli ]; then
  commands+=(trainer)
  put bin "$RLOPT_BIN/trainer" "$RLOPT_BIN/trainer-code"
  # A libtorch of the user's own stays where it is: the trainer was linked against that place.
  libtorch=$("$RLOPT_ROOT/scripts/setup-libtorch.sh")
  if [[ $libtorch == "$RLOPT_CACHE"/* ]]; then
    put lib/rlopt/libtorch "$libtorch"/lib/*
  fi
fi
put bin "$RLOPT_BIN/rlopt" "$RLOPT_BIN/cargo-rlopt"
put lib "$RLOPT_BIN/librlopt_runtime.a" "$RLOPT_BIN/librlopt_runtime.so.1"
ln -sf librlopt_runtime.so.1 "$prefix/lib/librlopt_runtime.so"
put lib/rlopt "$RLOPT_BIN"/rlopt-llvm*.so
put include "$RLOPT_ROOT"/ffi/include/*
put share/rlopt "$RLOPT_ROOT"/models/*.rlopt "$RLOPT_ROOT/LICENSE"

filled=$(mktemp -d)
trap 'rm -rf "$filled"' EXIT
for template in "$RLOPT_ROOT"/ffi/package/*; do
  sed "s/@VERSION@/$version/" "$template" >"$filled/${template##*/}"
done
put lib/pkgconfig "$filled/rlopt.pc"
put lib/cmake/rlopt "$filled"/*.cmake
put share/doc/rlopt "$RLOPT_ROOT/README.md"
put share/doc/rlopt/docs "$RLOPT_ROOT"/docs/*.*
put share/doc/rlopt/docs/internals "$RLOPT_ROOT"/docs/internals/*

for command in "${commands[@]}"; do
  "$RLOPT_BIN/$command" completions bash >"$filled/$command"
  "$RLOPT_BIN/$command" completions zsh >"$filled/_$command"
  "$RLOPT_BIN/$command" completions fish >"$filled/$command.fish"
  put share/bash-completion/completions "$filled/$command"
  put share/zsh/site-functions "$filled/_$command"
  put share/fish/vendor_completions.d "$filled/$command.fish"
done
say "Installed rlopt $version under $prefix"
