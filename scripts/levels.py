#!/usr/bin/env python3
"""Prints a Markdown table of what the shipped policy does to the size and run time of two programs.

Usage: levels.py PROJECTS_FOLDER LLVM_MAJOR
"""

import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from sizes import percent

SCRIPTS = Path(__file__).resolve().parent
EXAMPLES = SCRIPTS.parent / "examples"
# A project, its compiler, the program's own source, and the program's argument.
PROGRAMS: list[tuple[str, str, Path, str | Path]] = [
    ("leveldb", "clang++", EXAMPLES / "leveldb_workload.cpp", "database"),
    ("lua", "clang", EXAMPLES / "lua/main.c", EXAMPLES / "lua/workload.lua"),
]
ROUNDS = 15


def output(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def cpu_seconds(program: Path, argument: str | Path) -> float:
    shutil.rmtree(program.parent / "database", ignore_errors=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output(program, argument, folder=program.parent)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    policy = shlex.split(output("rlopt", "flags"))
    print("| program | level | heuristic, bytes | policy, bytes | linked | CPU time |")
    print("|---|---|--:|--:|--:|--:|")
    for project, compiler, source, argument in PROGRAMS:
        build = [f"{compiler}-{sys.argv[2]}", f"{sys.argv[1]}/build/{project}", str(source)]
        for level in ("-Oz", "-Os", "-O2"):
            with tempfile.TemporaryDirectory() as work:
                programs = [Path(work, "plain"), Path(work, "policy")]
                for program, flags in zip(programs, ([], policy), strict=True):
                    output(SCRIPTS / "link_program.py", *build, program, "-I.", level, *flags)
                sizes = [int(output("size", program).split()[6]) for program in programs]
                # The two take turns, so a busy moment slows them alike.
                times = [[cpu_seconds(one, argument) for one in programs] for _ in range(ROUNDS)]
            slowdown = statistics.median(second / first for first, second in times)
            cells = [project, f"`{level}`", *(f"{size:,}" for size in sizes)]
            cells += [percent(sizes[1] / sizes[0]), f"{100 * (slowdown - 1):+.0f}%"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
