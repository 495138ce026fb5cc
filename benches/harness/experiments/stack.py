"""What the shipped policies do to the most stack that a program uses."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .. import commands, data, tables
from ..executables import check_same_output
from ..modes import Flags, Mode
from ..programs import Program
from ..releases import rlopt_flags

PROBE = data.WORKLOADS / "stack_probe.c"


@dataclass
class Stack:
    """Builds the `programs` in a mode with a probe that paints the stack, and runs them."""

    programs: list[str]
    modes: list[str] = field(default_factory=lambda: [Mode.SEPARATE.key])

    def run(self) -> None:
        tables.header(["program", "mode"], ["stack, bytes", "with rlopt", "change"])
        for program in map(Program.named, self.programs):
            for mode in map(Mode.named, self.modes):
                plain_output, plain = peak(program, mode.release_flags())
                output, changed = peak(program, mode.release_flags() + rlopt_flags(mode))
                check_same_output(program.title, plain_output, output)
                change = tables.change(changed / plain, decimals=1)
                tables.row(program.title, mode.value, f"{plain:,}", f"{changed:,}", change)


def peak(program: Program, flags: Flags) -> tuple[str, int]:
    """Returns what the program prints, and the most bytes of stack that it uses."""
    project = program.fetch()
    with tempfile.TemporaryDirectory() as work:
        probe = Path(work, "probe.o")
        commands.prepare(data.CLANG, *project.machine.compile_flags(), "-c", PROBE, "-o", probe)
        # Binding a symbol of a shared library on its first call would take kilobytes of stack.
        probed = flags + Flags(link=[str(probe), "-Wl,-z,now"])
        output, _, used = (
            program.build(Path(work, "program"), probed).run().rstrip().rpartition("\n")
        )
    return output, int(used)
