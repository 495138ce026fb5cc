#!/usr/bin/env bash
# Usage: rollout.sh MODULE MODEL LOG SEED
# Compiles a preprocessed file with the plugin, and logs each function's size as its decision's cost.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

gcc -Os -w -ffunction-sections -fplugin=./passes.so -c "$1" -o "$work/object" \
  -fplugin-arg-passes-{model="$2",log="$work/rows",seed="$4"} >"$work/names"
nm --portability --radix=d "$work/object" >"$work/symbols"
paste "$work/names" "$work/rows" | awk '
  NR == FNR { size[$1] = $4 + 0; next }
  { sub(/}$/, ",\"cost\":" size[$1] + 0 "}"); print $2; total += size[$1] }
  END { print "{\"cost\":" total + 0 "}" }' "$work/symbols" - >"$3"
