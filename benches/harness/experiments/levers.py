"""What each lever of the functions' switches gains, and the best set that is the same everywhere."""

import os
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from .. import tables
from ..modes import Mode
from ..programs import Program
from ..releases import Release, rlopt_flags


class Builds:
    """Builds some programs in C or C++ in one mode, again and again with other options of rlopt."""

    def __init__(self, programs: list[Program], mode: Mode, work: Path) -> None:
        self.releases, self.mode, self.work = [Release(it, mode) for it in programs], mode, work
        self.plain = [release.plain() for release in self.releases]
        # Under LTO the policies wait for the link, so the same objects serve each time.
        if mode is not Mode.SEPARATE:
            for program in programs:
                program.compile(self.work / program.name, mode.release_flags().compile)

    def ratios(self, *options: str) -> list[float]:
        """Returns each program's size against its plain build, if it still prints the same."""
        flags = self.mode.release_flags() + rlopt_flags(self.mode, *options)

        def ratio(index: int) -> float:
            release = self.releases[index]
            program, objects = release.program, self.work / release.program.name
            if self.mode is Mode.SEPARATE:
                program.compile(objects, flags.compile)
            program.link_objects(objects, flags.link, objects / "program")
            return release.size_ratio(self.plain[index], program.executable(objects / "program", 0))

        largest_first = sorted(range(len(self.plain)), key=lambda it: -self.plain[it].size())
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = dict(zip(largest_first, pool.map(ratio, largest_first), strict=True))
        return [found[index] for index in range(len(self.plain))]


@dataclass
class Levers:
    """Builds the `programs`, or else those of a `part`, with the options of each of the `rows`."""

    part: str
    rows: list[dict[str, str]]
    modes: Sequence[str]
    programs: list[str] = field(default_factory=list)

    def run(self) -> None:
        programs = Program.select(self.programs, self.part)
        programs = [program for program in programs if not program.is_rust]
        groups = list(dict.fromkeys(program.group for program in programs))
        for mode in map(Mode.named, self.modes):
            tables.caption(f"The change in the image ({mode.value}), as geometric means:")
            tables.header(["build"], [*groups, "all"])
            with tempfile.TemporaryDirectory() as work:
                builds = Builds(programs, mode, Path(work))
                for row in self.rows:
                    ratios = builds.ratios(*row["options"].split())
                    pairs = list(zip(programs, ratios, strict=True))
                    means = [[ratio for it, ratio in pairs if it.group == name] for name in groups]
                    tables.row(row["title"], *map(tables.mean_change, [*means, ratios]))


@dataclass
class FixedSwitches:
    """Looks for the set of `switches` that makes the `programs` smallest if every function gets it.

    It starts with all of them, and leaves out or takes back one at a time, in so many `passes`.
    """

    programs: list[str]
    mode: str
    switches: list[str]
    passes: int

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as work:
            programs = [Program.named(name) for name in self.programs]
            builds = Builds(programs, Mode.named(self.mode), Path(work))

            def mean(chosen: set[str]) -> float:
                options = ["--never=all", f"--always={','.join(sorted(chosen))}"]
                return statistics.geometric_mean(builds.ratios(*options))

            best = set(self.switches)
            least = mean(best)
            tables.header(["step"], ["geometric mean"])
            tables.row("all switches", tables.change(least))
            for switch in self.switches * self.passes:
                ratio = mean(best ^ {switch})
                step = "without" if switch in best else "with"
                tables.row(f"{step} `{switch}`", tables.change(ratio))
                if ratio < least:
                    best, least = best ^ {switch}, ratio
        tables.caption(f"The best set is {','.join(it for it in self.switches if it in best)}.")
