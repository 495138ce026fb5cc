"""Runs other programs. Arguments are passed as they are, and never through a shell."""

import os
import resource
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO


class HarnessError(Exception):
    """A failure that is reported in one line, without a traceback."""


def note(line: str) -> None:
    """Prints a line to standard error, because standard output is for results."""
    print(line, file=sys.stderr, flush=True)


def run(
    *command: str | Path, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> None:
    """Runs a command that prints a part of the results."""
    _run(command, folder, variables, stdout=None)


def prepare(
    *command: str | Path, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> None:
    """Runs a command that prints only its progress, which goes to standard error."""
    _run(command, folder, variables, stdout=sys.stderr.fileno())


def output(*command: str | Path, folder: Path | None = None, stdin: BinaryIO | None = None) -> str:
    """Runs a command, and returns its standard output."""
    return _run(command, folder, None, stdout=subprocess.PIPE, stdin=stdin)


def cpu_seconds() -> float:
    """Returns the CPU time of all commands that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(
    command: tuple[str | Path, ...],
    folder: Path | None,
    variables: Mapping[str, str] | None,
    stdout: int | None,
    stdin: BinaryIO | None = None,
) -> str:
    sys.stdout.flush()
    environment = {**os.environ, **(variables or {})}
    process = subprocess.run(
        command, cwd=folder, env=environment, stdin=stdin, stdout=stdout, text=True, check=False
    )
    if process.returncode != 0:
        line = shlex.join(map(str, command))
        raise HarnessError(f"`{line}` ended with status {process.returncode}")
    return process.stdout or ""
