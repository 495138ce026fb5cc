#!/usr/bin/env bash
# Usage: compilers.sh [MAJOR...]
# Builds Lua under the policy with conda-forge's clangs, in each way that the release allows, and
# checks that it runs as it does without. Each compiler takes about 2 GB in the cache folder.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

have micromamba || die "conda-forge's compilers need micromamba: see https://mamba.readthedocs.io"
PATH=$RLOPT_BIN:$PATH
"$RLOPT_ROOT/benches/run.sh" fetch lua
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# make cannot take spaces in paths.
ln -s "$RLOPT_ROOT/examples" examples
ln -s "$RLOPT_PROJECTS/build" projects

# Prints the folder of a release's programs. Those after the plugin's last need no headers.
install_llvm() {
  local prefix=$RLOPT_CACHE/conda/llvm-$1 packages=("clang=$1" "clangxx=$1")
  [ "$1" -gt "$LLVM_MAJOR" ] || packages+=("llvmdev=$1" "lld=$1")
  if [ ! -x "$prefix/bin/clang" ]; then
    say "Installing ${packages[*]} from conda-forge into $prefix"
    micromamba create --quiet --yes -p "$prefix" -c conda-forge "${packages[@]}" >&2
  fi
  echo "$prefix/bin"
}

# build_lua FOLDER COMPILER FLAGS LINK_FLAGS
build_lua() {
  mkdir "$1"
  make --silent -C "$1" -f ../examples/lua/Makefile LUA=../projects/lua/source -j"$(nproc)" \
    CC="$2" CFLAGS="-Oz $3" LDFLAGS="$4" 2>"$1/messages" || die "$2 $3: $(cat "$1/messages")"
  "$1/lua" examples/lua/workload.lua >"$1/output"
}

# check MAJOR ROUTE FLAGS LINK_FLAGS
check() {
  local clang=../llvm-$1/clang name=$1$3
  build_lua "plain-$name" "$clang" "$3" "$4"
  build_lua "policy-$name" "rlopt wrap $clang" "$3" "$4"
  cmp {plain,policy}"-$name/output"
  ! cmp -s {plain,policy}"-$name/lua" || die "the policy changed nothing in clang $1 $3"
  ! grep rlopt "policy-$name/messages" | grep -v "gets the policy through LLVM's channel" ||
    die "rlopt warned in clang $1 $3"
  echo "| $("llvm-$1/clang" -dumpversion) | $2 | ${3:-separate} | passes |"
}

[ $# -gt 0 ] || set -- 18 20 21 22 23
echo '| clang | route | mode | Lua |'
echo '|---|---|---|---|'
for major; do
  ln -s "$(install_llvm "$major")" "llvm-$major"
  rlopt doctor --clang "llvm-$major/clang" >report
  if [ "$major" -gt "$LLVM_MAJOR" ]; then
    grep -q "^ok .*through LLVM's channel" report || die "$(cat report)"
    check "$major" channel "" ""
    continue
  fi
  # In each of the three modes both policies for size must run. GCC built these compilers, so the
  # allocation policy must be refused, and must not crash.
  if [ "$(grep -c '^ok .*clang.*the policy made' report)" != 6 ] ||
    [ "$(grep -c '^problem .*cannot run in this build' report)" != 3 ]; then
    die "$(cat report)"
  fi
  for mode in "" -flto=thin -flto=full; do
    check "$major" plugin "$mode" -fuse-ld=lld
  done
done
