"""What policies do to the releases of whole programs."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from .. import tables
from ..executables import run_time_ratio
from ..modes import MODE_KEYS, RELEASE_LINK, Mode
from ..programs import Program
from ..releases import Release


@dataclass
class Result:
    """One release with a policy. The ratios are to its plain build."""

    release: Release
    plain_bytes: int
    size: float
    build_time: float
    run_time: float | None


def measure(release: Release, policy: Path | str, runs: int) -> Result:
    """Makes both builds at the same time, so that a busy moment slows them alike.

    Each has a process of its own, which counts the CPU time of its commands.
    """
    release.prepare()
    with tempfile.TemporaryDirectory() as work, ProcessPoolExecutor(2) as pool:
        builds = [
            pool.submit(release.plain, rebuild=True),
            pool.submit(release.with_policy, Path(work, "program"), policy),
        ]
        plain, changed = (build.result() for build in builds)
        return Result(
            release,
            plain_bytes=plain.size(),
            size=release.size_ratio(plain, changed),
            build_time=changed.build_seconds / plain.build_seconds,
            run_time=run_time_ratio(plain, changed, runs),
        )


@dataclass
class Sizes:
    """Builds the `programs`, or else those of a `part`, in each mode with and without a policy.

    The policies are the shipped ones for size, unless `model` or `rust_model` names a file. Each
    workload is timed `runs` times.
    """

    part: str
    runs: int
    programs: list[str] = field(default_factory=list)
    modes: Sequence[str] = MODE_KEYS
    model: str = ""
    rust_model: str = ""

    def run(self) -> None:
        programs = Program.select(self.programs, self.part)
        modes = [Mode.named(key) for key in self.modes]
        tables.caption(
            f"The image in bytes, which is text and data after a link with `{RELEASE_LINK}`, and "
            "how the policy changes it:"
        )
        figures = [title for mode in modes for title in (mode.value, "change")]
        tables.header(["program", "language"], figures)
        rows = []
        for program in programs:
            model = self.rust_model if program.is_rust else self.model
            policy = Path(model) if model else ""
            row = [measure(Release(program, it), policy, self.runs) for it in modes]
            cells = [(f"{it.plain_bytes:,}", tables.change(it.size)) for it in row]
            tables.row(program.title, program.language, *(cell for pair in cells for cell in pair))
            rows.append(row)

        tables.caption("The change in the image, as a geometric mean and at its worst:")
        print_summary(modes, rows)
        tables.caption("The change in the CPU time of compiling and linking, side by side:")
        print_times(modes, rows, lambda result: result.build_time)
        if self.runs < 1:
            return
        tables.caption(
            f"The change in the workload's CPU time, as the best of {self.runs} runs. Firmware runs "
            "in qemu, and a dash marks a workload that is too short to time:"
        )
        print_times(modes, rows, lambda result: result.run_time)


def print_summary(modes: list[Mode], rows: list[list[Result]]) -> None:
    """Each row has one program's results, in the order of the modes."""
    tables.header(["programs"], [mode.value for mode in modes])
    by_group: dict[str, list[list[Result]]] = {}
    for row in rows:
        by_group.setdefault(row[0].release.program.group, []).append(row)
    for group, own_rows in by_group.items():
        columns = zip(*own_rows, strict=True)
        means = [tables.mean_change([it.size for it in column]) for column in columns]
        tables.row(f"{len(own_rows)} in {group}", *means)
    worst = [max(column, key=lambda it: it.size) for column in zip(*rows, strict=True)]
    cells = [f"{tables.change(it.size)}, {it.release.program.title}" for it in worst]
    tables.row("the worst", *cells)


def print_times(
    modes: list[Mode], rows: list[list[Result]], ratio_of: Callable[[Result], float | None]
) -> None:
    def mean(results: Sequence[Result]) -> str:
        ratios = [ratio for ratio in map(ratio_of, results) if ratio is not None]
        return tables.mean_change(ratios, decimals=1)

    tables.header(["program"], [mode.value for mode in modes])
    for row in rows:
        tables.row(row[0].release.program.title, *(mean([result]) for result in row))
    tables.row("geometric mean", *map(mean, zip(*rows, strict=True)))


@dataclass
class Levels:
    """Builds programs in C or C++ at several optimization levels, with and without a policy."""

    programs: list[str]
    levels: list[str]
    modes: list[str]
    runs: int
    model: str = ""

    def run(self) -> None:
        releases = [
            Release(Program.named(name), Mode.named(mode), level)
            for name in self.programs
            for mode in self.modes
            for level in self.levels
        ]
        figures = ["image, bytes", "change", f"CPU time, best of {self.runs} runs"]
        tables.header(["program", "level"], figures)
        for release in releases:
            result = measure(release, Path(self.model) if self.model else "", self.runs)
            tables.row(
                str(release),
                f"`-{release.level}`",
                f"{result.plain_bytes:,}",
                tables.change(result.size),
                tables.change(result.run_time, decimals=0) if result.run_time else "-",
            )
