#!/usr/bin/env bash
# Benchmarks trees, recurrent and convolutional networks against ONNX Runtime and TL2cgen.
# The arguments go to the benchmark.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"
cd "$RLOPT_ROOT"

peers=$(peers_folder)
ONNXRUNTIME=$(find "$peers" -name 'libonnxruntime.so*' | head -n 1)
RLOPT_ZOO=$RLOPT_CACHE/zoo
export ONNXRUNTIME RLOPT_ZOO

# zoo.py writes this file last, so an interrupted run is repeated.
if [ ! -f "$RLOPT_ZOO/complete" ]; then
  trainers=$(pypi_folder numpy==2.4.6 onnx==1.24.0 scikit-learn==1.9.1 skl2onnx==1.20.0 \
    xgboost-cpu==3.2.0 lightgbm==4.7.0 onnxmltools==1.16.0 treelite==4.8.1 tl2cgen==1.0.0)
  say "Training and compiling the benchmark's models into $RLOPT_ZOO"
  PYTHONPATH=$trainers:$peers python3 benches/zoo.py "$RLOPT_ZOO"
fi
cargo bench --locked --workspace --bench models -- "$@"
