#!/usr/bin/env bash
# Usage: dist.sh FOLDER [cli]
# Packs what build.sh built as a tarball in FOLDER, and prints its path. `cli` leaves out the trainer.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

folder=${1:?usage: dist.sh FOLDER [cli]}
name=rlopt-${2:+$2-}$("$RLOPT_BIN/rlopt" --version | cut -d' ' -f2)-$(uname -m)-linux
mkdir -p "$folder"
work=$(mktemp -d "$folder/.partial.XXXXXX")
trap 'rm -rf "$work"' EXIT

DESTDIR='' "$RLOPT_ROOT/scripts/install.sh" "$work/$name" "${@:2}"
say "Packing $name"
tar -C "$work" --owner=0 --group=0 --sort=name -c "$name" | gzip -1 >"$work/tarball"
mv "$work/tarball" "$folder/$name.tar.gz"
echo "$folder/$name.tar.gz"
