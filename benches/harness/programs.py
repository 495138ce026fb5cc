"""Builds whole programs, and measures their size and what it costs to run them."""

import os
import resource
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from . import commands, data
from .commands import HarnessError
from .projects import Project


@dataclass
class Flags:
    """What one build adds to a project's own flags, when it compiles and when it links."""

    compile: list[str] = field(default_factory=list)
    link: list[str] = field(default_factory=list)

    def __add__(self, other: "Flags") -> "Flags":
        return Flags(self.compile + other.compile, self.link + other.link)


class Counts(NamedTuple):
    """What cachegrind counts in one run."""

    instructions: int
    reads: int
    writes: int


@dataclass
class Executable:
    """A program that has been built. Each of its runs starts in an empty folder."""

    path: Path
    arguments: list[str]

    def size(self) -> int:
        """Returns the size of its image, which is text and data in the output of `size`."""
        _header, figures = commands.output("size", self.path).splitlines()
        text, data_bytes = figures.split()[:2]
        return int(text) + int(data_bytes)

    def run(self, *launcher: str) -> str:
        """Returns what the program prints."""
        with tempfile.TemporaryDirectory() as folder:
            return commands.output(*launcher, self.path, *self.arguments, folder=Path(folder))

    def cpu_seconds(self) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.run()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def run_in_cachegrind(self) -> tuple[str, Counts]:
        """Returns what the program prints, and its counts."""
        report, log = self.path.with_suffix(".counts"), self.path.with_suffix(".log")
        files = [f"--cachegrind-out-file={report}", f"--log-file={log}"]
        printed = self.run("valgrind", "--tool=cachegrind", "--cache-sim=yes", *files)
        lines = [line for line in report.read_text().splitlines() if ": " in line]
        fields = dict(line.split(": ", 1) for line in lines)
        totals = dict(zip(fields["events"].split(), fields["summary"].split(), strict=True))
        return printed, Counts(int(totals["Ir"]), int(totals["Dr"]), int(totals["Dw"]))


@dataclass
class Program:
    """An entry of programs.toml, which explains the fields."""

    title: str
    project: str
    compiler: str
    main: str
    inputs: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)

    @classmethod
    def named(cls, name: str) -> Self:
        return data.construct(cls, data.entry(data.PROGRAMS, name), data.PROGRAMS)

    def build(self, output: Path, flags: Flags) -> Executable:
        """Compiles the project's files and the entry point on all cores, and links them."""
        project = Project.named(self.project)
        project.fetch()
        compiler = f"{self.compiler}-{data.LLVM_MAJOR}"
        sources = [*project.source_files(), data.CHECKOUT / self.main]
        # The entry point lies outside the project, so it needs a path to the project's headers.
        command = [compiler, *project.compile_flags(), "-c", "-I.", *flags.compile]

        def compile_file(source: Path, object_file: Path) -> None:
            commands.prepare(*command, source, "-o", object_file, folder=project.source_folder)

        with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = [Path(work, f"{index}.o") for index in range(len(sources))]
            list(pool.map(compile_file, sources, objects))
            link = [compiler, "-fuse-ld=lld", "-pthread", *flags.link]
            commands.prepare(*link, *objects, "-lm", "-o", output)
        inputs = [str(data.CHECKOUT / name) for name in self.inputs]
        return Executable(output.resolve(), inputs + self.arguments)


def check_same_output(name: str, baseline: str, policy: str) -> None:
    """A figure means nothing unless the program still does the same work."""
    if not policy or policy != baseline:
        raise HarnessError(f"{name} prints {policy!r} with the policy, and {baseline!r} without")
