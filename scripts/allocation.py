#!/usr/bin/env python3
"""Prints Markdown tables of what an allocation policy does at -O2: its scores, or its programs.

Usage: allocation.py scores [--model=FILE] CORPUS...
       allocation.py programs PROJECTS_FOLDER LLVM_MAJOR
"""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from levels import EXAMPLES, SCRIPTS, output
from sizes import percent

SHIPPED = "--problem=regalloc-evict"
# A project, the program's own source, and its arguments.
PROGRAMS: list[tuple[str, Path, list[Path]]] = [
    ("lua", EXAMPLES / "lua/main.c", [EXAMPLES / "lua/workload.lua"]),
    ("zlib", EXAMPLES / "zlib_workload.c", []),
    ("sqlite", EXAMPLES / "sqlite_workload.c", []),
]
# Otherwise Lua seeds its hashes from the clock, and no two runs count alike.
FLAGS = ["-I.", "-O2", "-Dluai_makeseed(L)=0"]


def scores(corpora: list[str]) -> None:
    policy = corpora.pop(0) if corpora[0].startswith("--") else SHIPPED
    print("| project | score | functions changed | their geometric mean | linked |")
    print("|---|--:|--:|--:|--:|")
    rows = []
    for corpus in corpora:
        report = json.loads(output("trainer", "evaluate", corpus, policy, "--json"))
        score = report["score"]
        total, linked = (side["policy"] / side["baseline"] for side in (score, report["linked"]))
        changed = score["geometric_mean"] ** (score["functions"] / max(score["changed"], 1))
        rows.append([total, changed, linked])
        cells = [corpus.removesuffix("-O2"), *map(percent, rows[-1])]
        cells.insert(2, f"{score['changed']} of {score['functions']}")
        print("|", " | ".join(cells), "|", flush=True)
    means = [percent(statistics.geometric_mean(column)) for column in zip(*rows, strict=True)]
    print("| geometric mean |", means[0], "| |", " | ".join(means[1:]), "|")


def count(program: Path, arguments: list[Path]) -> tuple[str, list[int]]:
    """What it prints; and its instructions, reads and writes."""
    counts = program.with_suffix(".counts")
    tool = ["--tool=cachegrind", "--cache-sim=yes", f"--cachegrind-out-file={counts}"]
    run = subprocess.run(["valgrind", *tool, program, *arguments], capture_output=True, check=True)
    lines = dict(line.split(": ", 1) for line in counts.read_text().splitlines() if ": " in line)
    totals = dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True))
    return run.stdout.decode(), [totals[event] for event in ("Ir", "Dr", "Dw")]


def programs(projects: str, major: str) -> None:
    policy = shlex.split(output("rlopt", "flags", SHIPPED))
    print("| program | instructions | change | data reads | change | data writes | change |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for project, source, arguments in PROGRAMS:
        with tempfile.TemporaryDirectory() as work:
            program, results = Path(work, "program"), []
            build = [f"clang-{major}", f"{projects}/build/{project}", str(source), str(program)]
            for flags in ([], policy):
                output(SCRIPTS / "link_program.py", *build, *FLAGS, *flags)
                results.append(count(program, arguments))
        (expected, before), (printed, after) = results
        if printed != expected or not printed:
            sys.exit(f"{project} prints {printed!r} with the policy, and {expected!r} without")
        cells = [f"{a:,} | {percent(b / a)}" for a, b in zip(before, after, strict=True)]
        print("|", project, "|", " | ".join(cells), "|", flush=True)


def main() -> None:
    match sys.argv[1:]:
        case ["scores", *corpora] if corpora:
            scores(corpora)
        case ["programs", projects, major]:
            programs(projects, major)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
