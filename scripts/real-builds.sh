#!/usr/bin/env bash
# Usage: real-builds.sh [leveldb] [pch] [lua] [meson] [cargo] [linux]
# Follows the recipes of docs/builds.md on real projects, checks that each program works and is the
# same whatever -j is, and prints its size.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

PATH=$RLOPT_BIN:$PATH
clang=clang-$LLVM_MAJOR
"$RLOPT_ROOT/benches/run.sh" fetch leveldb lua opus pulldown-cmark
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# make cannot take spaces in paths.
ln -s "$RLOPT_ROOT/examples" examples
ln -s "$RLOPT_PROJECTS/build" projects

# row TITLE PLAIN POLICY: a program's image is the first two columns of `size`, text and data.
row() {
  size "$2" "$3" | awk -v title="$1" 'NR == 2 { plain = $1 + $2 }
    NR == 3 { printf "| %s | %d | %d | %+.2f%% |\n", title, plain, $1 + $2, 100 * (($1 + $2) / plain - 1) }'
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

# LevelDB again, with precompiled headers and with `rlopt flags`. Its corpus must be whole too.
pch() {
  echo 'cmake_language(DEFER CALL target_precompile_headers leveldb PRIVATE <string> <vector> <map>)' >pch.cmake
  local options=(-DCMAKE_PROJECT_INCLUDE="$work/pch.cmake" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
    -DLEVELDB_BUILD_TESTS=OFF -DLEVELDB_BUILD_BENCHMARKS=OFF)
  configure pch-plain "" "${options[@]}"
  configure pch-policy "$(rlopt flags)" "${options[@]}"
  local build
  for build in pch-plain pch-policy; do
    ninja -C $build leveldb >/dev/null
    [ -f $build/CMakeFiles/leveldb.dir/cmake_pch.hxx.pch ] || die "CMake precompiled no header"
    "clang++-$LLVM_MAJOR" -Oz -Iprojects/leveldb/source/include examples/leveldb_workload.cpp \
      $build/libleveldb.a -fuse-ld=lld -pthread -o $build/workload
    $build/workload $build/database >$build/output
  done
  cmp pch-{plain,policy}/output
  rlopt corpus extract pch-policy -o pch-corpus | grep -E ' ([0-9]+) of \1 modules' >&2
  row "LevelDB's workload, CMake, precompiled headers" pch-{plain,policy}/workload
}

meson_project() {
  local build compiler=$clang options=(-Doptimization=s -Ddebug=false -Dc_args=-Oz -Ddocs=disabled
    -Ddefault_library=static)
  # The crate leaves out the file from which Meson takes the version.
  cp -r projects/opus/source/ opus
  echo 'PACKAGE_VERSION="1.3.1"' >opus/package_version
  for build in opus-plain opus-policy; do
    CC=$compiler meson setup $build opus "${options[@]}" >/dev/null
    ninja -C $build src/opus_demo >/dev/null
    # Any bytes will do as sound.
    $build/src/opus_demo audio 48000 1 32000 "$RLOPT_ROOT/Cargo.lock" $build/output 2>/dev/null
    compiler="rlopt wrap $clang"
  done
  cmp opus-{plain,policy}/output
  meson test -C opus-policy test_opus_api test_opus_padding test_unit_entropy test_unit_mathops >&2
  rlopt corpus extract opus-policy -o opus-corpus | grep -E ' ([0-9]+) of \1 modules' >&2
  row "Opus's \`opus_demo\`, Meson" opus-{plain,policy}/src/opus_demo
}

# The kernel's own checks are the test: those at compile time, the limit on frames, a link without
# libgcc, and modpost's search for references into sections that are freed after booting.
linux() {
  local sources=$RLOPT_CACHE/linux/linux-source-6.1 build compiler=$clang
  if [ ! -d "$sources" ]; then
    say "Unpacking Debian's linux-source-6.1 into $sources"
    apt-get -qq download linux-source-6.1
    dpkg-deb --fsys-tarfile linux-source-6.1_*.deb | tar -xO ./usr/src/linux-source-6.1.tar.xz | tar -xJ
    mkdir -p "${sources%/*}"
    mv linux-source-6.1 "$sources.partial" && mv "$sources.partial" "$sources"
  fi
  for build in linux-plain linux-policy; do
    local make=(make --silent -C "$sources" O="$work/$build" LLVM="-$LLVM_MAJOR" CC="$compiler" -j"$(nproc)")
    "${make[@]}" tinyconfig >/dev/null
    # This kernel has one such reference under plain clang, so the warnings are compared instead.
    "$sources/scripts/config" --file $build/.config --enable SECTION_MISMATCH_WARN_ONLY
    "${make[@]}" vmlinux 2>$build.messages || die "$(cat $build.messages)"
    { grep -iE 'warning|error' $build.messages || true; } | sort >$build.warnings
    compiler="rlopt wrap $clang"
  done
  diff linux-{plain,policy}.warnings >&2
  row "Linux 6.1, \`tinyconfig\`" linux-{plain,policy}/vmlinux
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

[ $# -gt 0 ] || set -- leveldb pch lua meson cargo linux
echo '| build | heuristic, bytes | policy, bytes | change |'
echo '|---|--:|--:|--:|'
for project; do
  case $project in
  cargo | meson) "${project}_project" ;;
  leveldb | pch | lua | linux) "$project" ;;
  *) die "unknown project '$project'" ;;
  esac
done
