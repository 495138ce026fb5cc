#!/usr/bin/env bash
# Usage: setup.sh [cli] [test] [tools] [lint] [dist] [policy] [firmware] [profile] [cross] [real-builds]
# Brings whatever is missing to build rlopt, and to do the jobs named. Says what it installs.
# With `cli`, it leaves out what only the trainer needs.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

have cargo || die "rlopt needs Rust 1.95 or later: see https://rustup.rs"
have c++ || [ "$(id -u)" = 0 ] || die "rlopt needs a C++ compiler: install build-essential"

missing=()
# need PACKAGE CHECK...: asks for the package unless the check succeeds.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }
has_libcxx() { echo '#include <vector>' | "clang++-$LLVM_MAJOR" -stdlib=libc++ -E -x c++ -; }
has_file() { [ -e "$1" ] || [ -e "$RLOPT_CACHE/debian$1" ]; }

need_llvm() {
  need "clang-$1" have "clang-$1"
  need "lld-$1" have "ld.lld-$1"
  need "llvm-$1-dev" has_llvm_headers "$1"
}

need build-essential have c++
need_llvm "$LLVM_MAJOR"
has_job() { [[ " $jobs " == *" $1 "* ]]; }
jobs=$*
if ! has_job cli; then
  need python3-pip pip_tool --version
  need unzip have unzip
fi
for job; do
  case $job in
  cli) ;;
  test)
    need_llvm "$OLDER_LLVM_MAJOR"
    need ccache have ccache
    need cmake have cmake
    need csmith have csmith
    need "gcc-$(gcc -dumpversion)-plugin-dev" has_file "$(gcc_plugin_headers)/gcc-plugin.h"
    need libcsmith-dev has_file /usr/include/csmith
    need libstdc++-12-dev-armhf-cross has_file /usr/arm-linux-gnueabihf/include/c++
    need qemu-user have qemu-arm
    need ninja-build have ninja
    need pkgconf have pkgconf
    ;;
  tools)
    need chromium have chromium
    need sccache have sccache
    ;;
  lint)
    need "clang-format-$LLVM_MAJOR" have "clang-format-$LLVM_MAJOR"
    need shellcheck have shellcheck
    ;;
  dist) need_llvm "$OLDER_LLVM_MAJOR" ;;
  policy)
    need "libc++-$LLVM_MAJOR-dev" has_libcxx
    need libstdc++-12-dev-arm64-cross has_file /usr/aarch64-linux-gnu/include/c++
    need libstdc++-12-dev-riscv64-cross has_file /usr/riscv64-linux-gnu/include/c++
    ;;
  firmware)
    need libnewlib-arm-none-eabi has_file /usr/lib/arm-none-eabi/newlib
    need libnewlib-dev has_file /usr/include/newlib/stdio.h
    need libstdc++-arm-none-eabi-dev has_file /usr/include/newlib/c++
    # Only its libgcc is used, except that it compiles CMSIS-NN for a comparison.
    need gcc-arm-none-eabi has_file /usr/lib/gcc/arm-none-eabi
    need qemu-user have qemu-arm
    ;;
  profile)
    need "libclang-rt-$LLVM_MAJOR-dev" has_file "/usr/lib/llvm-$LLVM_MAJOR/lib/clang/$LLVM_MAJOR/lib"
    need valgrind have valgrind
    ;;
  cross)
    need qemu-user have qemu-aarch64
    need libc6-dev-arm64-cross has_file /usr/aarch64-linux-gnu/lib/libc.a
    need libgcc-12-dev-arm64-cross has_file /usr/lib/gcc-cross/aarch64-linux-gnu
    ;;
  real-builds)
    need meson have meson
    need bc have bc
    need bison have bison
    need flex have flex
    ;;
  *) die "unknown job '$job'" ;;
  esac
done
[ ${#missing[@]} = 0 ] || "$RLOPT_ROOT/scripts/setup-debian.sh" "${missing[@]}"

! has_job cli || exit 0
! has_job test || { dask_folder && meson_folder; } >/dev/null

# With this file, plain cargo commands and editors work too.
libtorch=$("$RLOPT_ROOT/scripts/setup-libtorch.sh")
config=$RLOPT_ROOT/.cargo/config.toml
mkdir -p "${config%/*}"
python3 - "$CARGO_TARGET_DIR" "$libtorch" >"$config.partial" <<'PYTHON'
import json, sys
target, libtorch = (json.dumps(path, ensure_ascii=False) for path in sys.argv[1:])
print(f"# Written by scripts/setup.sh.\nbuild.target-dir = {target}\nenv.LIBTORCH = {libtorch}")
PYTHON
mv "$config.partial" "$config"
