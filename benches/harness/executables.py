"""Measures the size of a program that has been built, and what it costs to run it."""

import tempfile
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from . import commands
from .commands import HarnessError

SHORTEST_TIMED_SECONDS = 0.05


class Counts(NamedTuple):
    """What cachegrind counts in one run. An access is a read or a write of data."""

    instructions: int
    accesses: int


@dataclass
class Executable:
    """A program or a shared library that has been built, and the command that exercises it.

    Each run starts in an empty folder.
    """

    path: Path
    command: list[str]
    input: bytes
    build_seconds: float

    def size(self) -> int:
        """Returns the size of its image, which is text and data in the output of `size`."""
        _header, figures = commands.output("size", self.path).splitlines()
        text, data_bytes = figures.split()[:2]
        return int(text) + int(data_bytes)

    def run(self, *launcher: str) -> str:
        """Returns what the program prints."""
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as stdin:
            stdin.write(self.input)
            stdin.seek(0)
            return commands.output(*launcher, *self.command, folder=Path(folder), stdin=stdin)

    def cpu_seconds(self) -> float:
        before = commands.cpu_seconds()
        self.run()
        return commands.cpu_seconds() - before

    def run_in_cachegrind(self) -> tuple[str, Counts]:
        """Returns what the program prints, and its counts."""
        report, log = self.path.with_suffix(".counts"), self.path.with_suffix(".log")
        files = [f"--cachegrind-out-file={report}", f"--log-file={log}"]
        printed = self.run("valgrind", "--tool=cachegrind", "--cache-sim=yes", *files)
        lines = [line for line in report.read_text().splitlines() if ": " in line]
        fields = dict(line.split(": ", 1) for line in lines)
        totals = dict(zip(fields["events"].split(), fields["summary"].split(), strict=True))
        return printed, Counts(int(totals["Ir"]), int(totals["Dr"]) + int(totals["Dw"]))


def check_same_output(name: str, baseline: str, policy: str) -> None:
    """A figure means nothing unless the program still does the same work."""
    if not baseline:
        raise HarnessError(f"{name} prints nothing, so its builds cannot be compared")
    for before, after in zip_longest(baseline.split("\n"), policy.split("\n")):
        if before != after:
            raise HarnessError(f"{name} prints {after!r} with rlopt, and {before!r} without")


def run_time_ratio(baseline: Executable, policy: Executable, runs: int) -> float | None:
    """Compares the least CPU time of each, unless there are no runs or they are too short to time.

    The two programs take turns, so that a busy moment slows them alike.
    """
    if runs < 1:
        return None
    rounds = [(baseline.cpu_seconds(), policy.cpu_seconds()) for _ in range(runs)]
    before, after = (min(seconds) for seconds in zip(*rounds, strict=True))
    return float(after / before) if before >= SHORTEST_TIMED_SECONDS else None
