#!/usr/bin/env python3
"""Prints a Markdown table of what `trainer evaluate` finds for several corpora.

Usage: sizes.py CORPUS... [-- OPTION...]
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# Smaller modules are left out of the worst case.
SMALLEST_MODULE = 2048


class Result(NamedTuple):
    """Two linked sizes, and the largest ratio between those of a module."""

    baseline: int
    policy: int
    worst: float


def evaluate(corpus: str, options: list[str]) -> Result:
    command = ["trainer", "evaluate", "--json", corpus, *options]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    large = [module for module in report["modules"] if module["baseline"] > SMALLEST_MODULE]
    worst = max((module["policy"] / module["baseline"] for module in large), default=1.0)
    return Result(report["linked"]["baseline"], report["linked"]["policy"], worst)


def percent(ratio: float) -> str:
    return f"{100 * (ratio - 1):+.2f}%"


def main() -> None:
    args = [*sys.argv[1:], "--"]
    corpora, options = args[: args.index("--")], args[args.index("--") + 1 : -1]
    if not corpora:
        sys.exit(__doc__)
    print("| project | `-Oz`, bytes | policy, bytes | linked | worst module over 2 KB |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for corpus in corpora:
        baseline, policy, worst = evaluate(corpus, options)
        ratios.append(policy / baseline)
        cells = [Path(corpus).name, f"{baseline:,}", f"{policy:,}", percent(ratios[-1])]
        print("|", " | ".join([*cells, percent(worst)]), "|", flush=True)
    print(f"| geometric mean | | | {percent(statistics.geometric_mean(ratios))} | |")


if __name__ == "__main__":
    main()
