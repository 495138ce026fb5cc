#!/usr/bin/env python3
"""Trains on one corpus in several ways, and prints a Markdown table of the results on the others.

Usage: compare.py TRAINING_CORPUS UNSEEN_CORPUS...
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from sizes import evaluate, percent

ABLATIONS = [
    "--set credit=module",
    "--set reward=objects",
    "--set features=llvm",
    "--set replay.steps=0",
    "--set guard=none",
]
# Each makes 1,200 rollouts, but for cloning, which makes none.
VARIANTS = [
    "--seed 0",
    "--seed 1",
    "--seed 2",
    "--algo bc",
    "--algo bc-max --set iterations=60",
    "--algo dqn",
    "--algo es",
    *ABLATIONS,
    " ".join(ABLATIONS),
]
COMMON = "--from heuristic --budget 1day --set iterations=50 --set validation_interval=25"


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    training, *unseen = sys.argv[1:]
    print("| options |", " | ".join(unseen), "| worst module over 2 KB |")
    print("|---|" + "--:|" * (len(unseen) + 1))
    for variant in VARIANTS:
        with tempfile.TemporaryDirectory() as run:
            model = Path(run, "model.onnx")
            train = ["train", training, *COMMON.split(), *variant.split()]
            for command in (train, ["export", str(model)]):
                subprocess.run(["trainer", *command, "--run", run], stdout=sys.stderr, check=True)
            options = ["--model", str(model.with_suffix(".rlopt"))]
            results = [evaluate(corpus, options) for corpus in unseen]
        cells = [percent(result.policy / result.baseline) for result in results]
        worst = percent(max(result.worst for result in results))
        print("|", " | ".join([f"`{variant}`", *cells, worst]), "|", flush=True)


if __name__ == "__main__":
    main()
