#!/usr/bin/env bash
# Usage: history.sh CLONE PROGRAM COMMAND [PATH...]
# Measures how much of a pack's gain is left after ten commits of a project's history.
#
# CLONE is a git repository, which stays as it is. COMMAND builds the file PROGRAM in a checkout,
# with the compiler $CC. The ten commits are the last that touch any PATH.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/../scripts/env.sh"

[ $# -ge 3 ] || die "usage: history.sh CLONE PROGRAM COMMAND [PATH...]"
clone=$(realpath "$1") program=$2 command=$3 clang=clang-$LLVM_MAJOR
mapfile -t commits < <(git -C "$clone" log --first-parent -11 --format=%h -- "${@:4}")
[ ${#commits[@]} = 11 ] || die "$1 has fewer than ten such commits"
PATH=$RLOPT_BIN:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

check_out() {
  rm -rf "$work/source"
  mkdir "$work/source"
  git -C "$clone" archive "$1" -- "${@:2}" | tar -x -C "$work/source"
}
# Builds with this compiler, and prints the size of the image.
image_with() {
  (cd "$work/source" && CC=$1 bash -c "$command" >&2)
  size "$work/source/$program" | awk 'NR == 2 { print $1 + $2 }'
}
# Prints a row of the table, and sets `gain` to what the pack saves over the shipped policies.
measure() {
  local plain policy tuned
  plain=$(image_with "$clang")
  policy=$(image_with "rlopt wrap $clang")
  tuned=$(image_with "rlopt wrap --tuned $work/pack $clang")
  echo "| $1 | $plain | $policy | $tuned |"
  gain=$((policy - tuned))
}

check_out "${commits[10]}" "${@:4}"
image_with "rlopt wrap --capture $work/capture $clang" >/dev/null
rlopt trial "$work/capture" --target "${program##*/}" --pack "$work/pack" --budget "${BUDGET:-2m}" >&2
echo '| commit | without rlopt | shipped policies | with the pack |'
echo '|---|--:|--:|--:|'
measure "${commits[10]}"
first_gain=$gain
[ "$first_gain" -gt 0 ] || die "tuning has gained nothing"
check_out "${commits[0]}" "${@:4}"
measure "${commits[0]}"
echo "The pack keeps $((100 * gain / first_gain))% of its gain."
