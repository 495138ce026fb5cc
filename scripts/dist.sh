#!/usr/bin/env bash
# Usage: dist.sh FOLDER
# Packs what build.sh built as a tarball in FOLDER, and prints its path.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

folder=${1:?usage: dist.sh FOLDER}
name=$("$RLOPT_BIN/rlopt" --version | tr ' ' -)-$(uname -m)-linux
mkdir -p "$folder"
work=$(mktemp -d "$folder/.partial.XXXXXX")
trap 'rm -rf "$work"' EXIT

DESTDIR='' "$RLOPT_ROOT/scripts/install.sh" "$work/$name"
say "Packing $name"
tar -C "$work" --owner=0 --group=0 --sort=name -c "$name" | gzip -1 >"$work/tarball"
mv "$work/tarball" "$folder/$name.tar.gz"
echo "$folder/$name.tar.gz"
