"""Trains an eviction policy on one program and its profile, as a user would."""

import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .. import commands, data, releases, tables
from ..modes import Flags, Mode
from ..programs import PROJECT_HEADERS, Program
from .allocation import build_variants, count_variants


@dataclass
class OwnProfile:
    """Counts the data accesses of builds with a profile: plain, and with the shipped and own policy.

    The workload that is counted is also the one that gave the profile.
    """

    problem: str
    programs: list[str]
    flags: str
    options: str
    budget: str

    def run(self) -> None:
        tables.header(["program"], ["data accesses", "shipped policy", "own policy"])
        for program in map(Program.named, self.programs):
            with tempfile.TemporaryDirectory() as name:
                work = Path(name)
                flags = Mode.SEPARATE.release_flags("O2") + Flags(shlex.split(self.flags))
                flags += Flags([f"-fprofile-use={take_profile(program, flags, work)}"])
                choices = [
                    ("--problem", self.problem),
                    ("--model", self.train(program, flags, work)),
                ]
                variants = [flags + releases.rlopt_flags(Mode.SEPARATE, *it) for it in choices]
                built = build_variants(program, work, [flags, *variants])
                plain, *others = (counts.accesses for counts in count_variants(program, built))
            tables.row(program.title, f"{plain:,}", *(tables.change(it / plain) for it in others))

    def train(self, program: Program, flags: Flags, work: Path) -> str:
        build, corpus, run = work / "build", work / "corpus", work / "run"
        compile_flags = [PROJECT_HEADERS, *flags.compile]
        program.fetch().write_compile_commands(build, program.sources(), compile_flags)
        commands.prepare("rlopt", "corpus", "extract", build, "--level", "O2", "-o", corpus)
        options = ["--problem", self.problem, "--budget", self.budget, *shlex.split(self.options)]
        commands.prepare("trainer", "train", corpus, *options, "--run", run)
        commands.prepare("trainer", "export", work / "own.onnx", "--run", run)
        return str(work / "own.rlopt")


def take_profile(program: Program, flags: Flags, work: Path) -> Path:
    """Runs the workload in a build that counts, and returns the file for `-fprofile-use`."""
    counting = [f"-fprofile-generate={work / 'counts'}"]
    resources = f"usr/lib/llvm-{data.LLVM_MAJOR}/lib/clang/{data.LLVM_MAJOR}"
    runtime = f"-resource-dir={data.root_with(f'{resources}/lib') / resources}"
    program.build(work / "counting", flags + Flags(counting, [*counting, runtime])).run()
    profile = work / "program.profdata"
    commands.prepare(data.PROFDATA, "merge", work / "counts", "-o", profile)
    return profile
