#!/usr/bin/env python3
"""Builds a program from a project that projects.py fetched, and one more source file.

Usage: link_program.py COMPILER BUILD_FOLDER MAIN PROGRAM [FLAG...]
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> None:
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    compiler, build, main_source, program, *extra = sys.argv[1:]
    commands = json.loads((Path(build) / "compile_commands.json").read_text())
    # projects.py gives every file the same directory and flags, and ends with `-c FILE`.
    directory, flags = commands[0]["directory"], commands[0]["arguments"][1:-1]
    sources = [command["file"] for command in commands] + [os.path.abspath(main_source)]

    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(os.cpu_count()) as pool:

        def compile_one(index: int) -> str:
            output = f"{work}/{index}.o"
            command = [compiler, *flags, *extra, sources[index], "-o", output]
            subprocess.run(command, cwd=directory, check=True)
            return output

        objects = list(pool.map(compile_one, range(len(sources))))
        link = [compiler, "-fuse-ld=lld", "-pthread", *objects, "-lm", "-o", program]
        subprocess.run(link, check=True)


if __name__ == "__main__":
    main()
