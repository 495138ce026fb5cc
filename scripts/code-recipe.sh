#!/usr/bin/env bash
# Trains a small model on generated pairs, improves it with PPO, and prints the figures of
# docs/code-models.md. An interrupted run resumes.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"
PATH=$RLOPT_BIN:$PATH
mkdir -p "$RLOPT_CACHE/runs/code"
cd "$RLOPT_CACHE/runs/code"
# So small a model gains little from threads, and their number would change its sums.
export OMP_NUM_THREADS=1

# The settings were chosen on the pairs that are left out here.
"$RLOPT_ROOT/scripts/code_pairs.py" 4500 0 >all.jsonl
sed -n 501,2500p all.jsonl >train.jsonl
sed -n 3501,4500p all.jsonl >test.jsonl

finetune() { trainer code finetune train.jsonl --batch 16 "$@"; }
evaluate() { trainer code evaluate test.jsonl --language c --max-target 160 -o "$1.results" --model "$@"; }

[ -d untrained ] || trainer code new train.jsonl -o untrained --width 96 --vocabulary 400
finetune --model untrained --run supervised --epochs 12 --learning-rate 2e-3
finetune --model untrained --run supervised --epochs 15 --learning-rate 7e-4
trainer code ppo train.jsonl --language c --max-target 160 --model supervised --run ppo \
  --epochs 8 --batch 16 --learning-rate 5e-5 --passes 1 --kl-weight 0.1 --kl-target 0.5
evaluate ppo

say "For comparison, as many more epochs of supervised training:"
finetune --model supervised --run control --epochs 8 --learning-rate 3e-4
evaluate control
