#!/usr/bin/env bash
# Usage: real-builds.sh [leveldb] [lua] [cargo]
# Follows the recipes of docs/builds.md on real projects, checks that each program works and is the
# same whatever -j is, and prints its size.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

PATH=$RLOPT_BIN:$PATH
clang=clang-$LLVM_MAJOR
"$RLOPT_ROOT/benches/run.sh" fetch leveldb lua pulldown-cmark
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# make cannot take spaces in paths.
ln -s "$RLOPT_ROOT/examples" examples
ln -s "$RLOPT_PROJECTS/build" projects

# row TITLE PLAIN POLICY: the first column of `size` is every allocated read-only byte.
row() {
  size "$2" "$3" | awk -v title="$1" 'NR == 2 { plain = $1 }
    NR == 3 { printf "| %s | %d | %d | %+.2f%% |\n", title, plain, $1, 100 * ($1 / plain - 1) }'
}

# configure FOLDER FLAGS [OPTION...]
configure() {
  cmake -S projects/leveldb/source -B "$1" -G Ninja -DCMAKE_C_COMPILER="$clang" \
    -DCMAKE_CXX_COMPILER="clang++-$LLVM_MAJOR" -DCMAKE_CXX_FLAGS="-Oz -DNDEBUG -w $2" \
    -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld "${@:3}" >/dev/null
}

leveldb() {
  local lto launch=(-DCMAKE_CXX_{COMPILER,LINKER}_LAUNCHER="rlopt;wrap")
  # The rest of its tests take ten minutes to build and run with LTO.
  local tests=(corruption_test recovery_test table_test log_test write_batch_test cache_test c_test)
  for lto in "" -flto=thin; do
    configure "plain$lto" "$lto"
    configure "policy$lto" "$lto" "${launch[@]}"
    ninja -C "plain$lto" db_bench >/dev/null
    ninja -C "policy$lto" db_bench "${tests[@]}" >/dev/null
    (IFS='|' && TEST_TMPDIR=$work ctest --test-dir "policy$lto" --no-tests=error -R "^(${tests[*]})\$" --output-on-failure >&2)
    row "LevelDB's \`db_bench\`, CMake${lto:+, ThinLTO}" {plain,policy}"$lto/db_bench"
  done
}

# build_lua FOLDER COMPILER FLAGS JOBS
build_lua() {
  mkdir "$1"
  make --silent -C "$1" -f ../examples/lua/Makefile LUA=../projects/lua/source -j"$4" \
    CC="$2" CFLAGS="-Oz $3" LDFLAGS="-fuse-ld=lld -Wl,--thinlto-jobs=$4"
  "$1/lua" examples/lua/workload.lua >"$1/output"
}

lua() {
  local lto
  for lto in "" -flto=thin; do
    build_lua "lua-plain$lto" "$clang" "$lto" 2
    build_lua "lua-policy$lto" "rlopt wrap $clang" "$lto" 4
    build_lua "lua-serial$lto" "rlopt wrap $clang" "$lto" 1
    cmp lua-{plain,policy}"$lto/output"
    cmp lua-{serial,policy}"$lto/lua"
    row "Lua, Make${lto:+, ThinLTO}" lua-{plain,policy}"$lto/lua"
  done
}

# build_crate NAME TARGET_FOLDER [ARGUMENT...]: builds a cargo project for size.
build_crate() {
  CARGO_PROFILE_RELEASE_OPT_LEVEL=z CARGO_TARGET_DIR=$2 cargo build --quiet --locked --release \
    --manifest-path "$RLOPT_PROJECTS/build/$1/source/Cargo.toml" "${@:3}"
}

cargo_project() {
  local lto program=release/pulldown-cmark
  for lto in false true; do
    export CARGO_PROFILE_RELEASE_LTO=$lto
    build_crate pulldown-cmark "$work/plain-$lto"
    RUSTC_WRAPPER=rlopt build_crate pulldown-cmark "$work/policy" -j4
    mv policy "policy-$lto"
    RUSTC_WRAPPER=rlopt build_crate pulldown-cmark "$work/policy" -j1
    cmp "policy-$lto/$program" "policy/$program"
    row "pulldown-cmark, cargo, \`lto = $lto\`" {plain,policy}"-$lto/$program"
  done
  CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_OPT_LEVEL=z CARGO_TARGET_DIR=$work/policy RUSTC_WRAPPER=rlopt \
    cargo test --quiet --locked --release --tests \
    --manifest-path projects/pulldown-cmark/source/Cargo.toml >&2
}

[ $# -gt 0 ] || set -- leveldb lua cargo
echo '| build | heuristic, bytes | policy, bytes | change |'
echo '|---|--:|--:|--:|'
for project; do
  "${project/cargo/cargo_project}"
done
