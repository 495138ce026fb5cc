"""Checks that code is right whatever the policies decide."""

import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count, cycle
from pathlib import Path

from .. import commands, data, releases, tables
from ..commands import HarnessError
from ..machines import MACHINES, Machine
from ..modes import MODE_KEYS, Flags, Mode
from ..programs import Program
from ..releases import Release

# Some of Csmith's programs run for hours. Those that need longer than this at -O0 are passed over.
PLAIN_SECONDS = 1.0
OPTIMIZED_SECONDS = 60.0


@functools.cache
def find_plugin() -> str:
    return commands.output("rlopt", "plugin").strip()


def random_flags(seed: int) -> Flags:
    """Returns flags with which inlining is sampled, and each switch is set by a coin's toss."""
    plugin = find_plugin()
    options = f"-inliner-interactive-channel-base=rlopt-sample={seed}+rlopt-random-switches"
    return Flags(
        [f"-fpass-plugin={plugin}", "-mllvm", options],
        [f"-Wl,--load-pass-plugin={plugin}", f"-Wl,-mllvm,{options}"],
    )


@dataclass
class RandomPolicies:
    """Builds the `programs`, or else those of a `part`, and compares their output with a plain build.

    The programs take the `modes` in turn.
    """

    part: str
    programs: list[str] = field(default_factory=list)
    modes: Sequence[str] = MODE_KEYS

    def run(self) -> None:
        programs = Program.select(self.programs, self.part)
        programs = [program for program in programs if not program.is_rust]
        tables.header(["program", "mode", "output"], ["change in size"])
        for seed, program, mode in zip(count(), programs, cycle(map(Mode.named, self.modes))):
            release = Release(program, mode)
            with tempfile.TemporaryDirectory() as work:
                flags = mode.release_flags() + random_flags(seed)
                ratio = release.size_ratio(release.plain(), program.build(Path(work, "p"), flags))
            tables.row(program.title, mode.value, "the same", tables.change(ratio))


@dataclass
class OwnTests:
    """Runs test suites that are built with random policies: the `programs`, or those of a `part`.

    The programs take the `modes` in turn.
    """

    part: str
    programs: list[str] = field(default_factory=list)
    modes: Sequence[str] = MODE_KEYS

    def run(self) -> None:
        programs = Program.select(self.programs, self.part)
        tables.header(["tests", "mode", "their last line"], [])
        for seed, program, mode in zip(count(), programs, cycle(map(Mode.named, self.modes))):
            with tempfile.TemporaryDirectory() as work:
                suite = program.build(
                    Path(work, "tests"), mode.release_flags() + random_flags(seed)
                )
                # A suite reads files of its project, and writes others beside them.
                copy = Path(shutil.copytree(program.fetch().source_folder, Path(work, "source")))
                printed = commands.output(*suite.command, folder=copy)
            tables.row(program.title, mode.value, printed.strip().splitlines()[-1].strip())


@dataclass
class Csmith:
    """Compares `count` of Csmith's programs for each of the `machines` with their builds at -O0.

    They are built at -Oz with random policies. If there is a `problem`, they are built at -O2
    instead, with its shipped policy or with `model`.
    """

    count: int
    machines: list[str]
    problem: str = ""
    model: str = ""

    def run(self) -> None:
        title = f"machine, with {self.problem}" if self.problem else "machine"
        tables.header([title], ["programs with the right checksum", "passed over"])
        for name in self.machines:
            machine, checked, tried = MACHINES[name], 0, 0
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                while checked < self.count:
                    seeds = range(tried + 1, tried + 1 + self.count - checked)
                    checked += sum(pool.map(self.check, [machine] * len(seeds), seeds))
                    tried += len(seeds)
            tables.row(machine.title, str(checked), str(tried - checked))

    def policy_flags(self, mode: Mode, seed: int) -> Flags:
        if not self.problem:
            return random_flags(seed)
        return releases.flags_of_policy(mode, self.problem, self.model)

    def check(self, machine: Machine, seed: int) -> bool:
        """Returns whether the seed's program could be checked, and fails if it is wrong."""
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            commands.prepare(
                "csmith", "--seed", str(seed), "--no-argc", "-o", "random.c", folder=work
            )
            expected = build_and_run(machine, work, Flags(["-O0"]), PLAIN_SECONDS)
            if expected is None:
                return False
            mode = Mode.named(MODE_KEYS[seed % 3])
            plain = mode.release_flags("O2" if self.problem else "Oz")
            # With its own inlining and its static variables, LLVM often folds the whole program away.
            plain.compile += [["-Dstatic="], ["-fno-inline"], [], ["-Dstatic=", "-g"]][seed % 4]
            flags = plain + self.policy_flags(mode, seed)
            found = build_and_run(machine, work, flags, OPTIMIZED_SECONDS)
            # A few programs are at fault themselves, as with an unaligned access on Arm.
            is_wrong = found != expected
            if is_wrong and build_and_run(machine, work, plain, OPTIMIZED_SECONDS) != expected:
                commands.note(
                    f"On {machine.title}, Csmith's program {seed} is wrong without rlopt too."
                )
                return False
            if is_wrong or "checksum" not in expected:
                raise HarnessError(
                    f"on {machine.title}, Csmith's program {seed} gives {found!r} with "
                    f"`{shlex.join(flags.compile)}`, and {expected!r} at -O0"
                )
        return True


def build_and_run(machine: Machine, work: Path, flags: Flags, seconds: float) -> str | None:
    """Returns what the program prints and its status, or nothing if it takes too long."""
    headers = data.root_with("usr/include/csmith") / "usr/include/csmith"
    compiler = [data.CLANG, "-w", f"-I{headers}", *machine.compile_flags(), *flags.compile]
    commands.prepare(*compiler, "-c", "random.c", folder=work)
    objects = ["random.o"]
    for start in machine.start_files():
        commands.prepare(data.CLANG, *machine.compile_flags(), "-c", start, folder=work)
        objects.append(start.with_suffix(".o").name)
    linker = [data.CLANG, "-fuse-ld=lld", *flags.link, *objects, *machine.link_flags()]
    commands.prepare(*linker, "-o", "random", folder=work)
    try:
        command = [*machine.emulator(), str(work / "random")]
        process = subprocess.run(command, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return None
    return f"{process.stdout.decode(errors='replace')}status {process.returncode}"
