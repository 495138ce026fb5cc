#!/usr/bin/env bash
# Prints the folder of a libtorch that tch can use: $LIBTORCH, or the CPU half of PyTorch's wheel.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

version=2.15.0
cuda_version=13.2.86

if [ -n "${LIBTORCH:-}" ]; then
  [ -f "$LIBTORCH/lib/libtorch_cpu.so" ] ||
    die "LIBTORCH is '$LIBTORCH', which has no lib/libtorch_cpu.so"
  echo "$LIBTORCH"
  exit
fi

home=$RLOPT_CACHE/libtorch-$version
if [ ! -d "$home" ]; then
  say "Installing libtorch $version from PyPI's torch wheel (a 550 MB download) into $home"
  mkdir -p "$RLOPT_CACHE"
  work=$(mktemp -d "$RLOPT_CACHE/libtorch.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  # libtorch_cpu.so itself links to the CUDA runtime and CUPTI, which are small.
  pip_tool download --quiet --no-deps --no-cache-dir --only-binary :all: --dest "$work" \
    "torch==$version" "nvidia-cuda-runtime==$cuda_version" "nvidia-cuda-cupti==$cuda_version" >&2
  unzip -q "$work"/torch-*.whl -d "$work" 'torch/include/*' \
    torch/lib/libtorch_cpu.so torch/lib/libc10.so 'torch/lib/libgomp*'
  for wheel in "$work"/nvidia_*.whl; do
    unzip -Z1 "$wheel" | grep -E '/lib(cudart|cupti)\.so' |
      xargs unzip -qj "$wheel" -d "$work/torch/lib"
  done
  # The wheel's libtorch.so holds no code, but would pull in gigabytes of CUDA libraries.
  cc -shared -x c /dev/null -Wl,-soname,libtorch.so -o "$work/torch/lib/libtorch.so"
  mv "$work/torch" "$home"
fi
echo "$home"
