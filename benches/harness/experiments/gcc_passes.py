"""Trains the example of docs/tutorial.md, and builds other programs with GCC and that policy."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .. import commands, data, tables
from ..executables import check_same_output
from ..modes import Flags, Mode
from ..programs import PROJECT_HEADERS, Program
from ..projects import Compilers, Project

GCC = Compilers("gcc", "g++")
RELEASE = Mode.SEPARATE.release_flags("Os")


@dataclass
class GccPasses:
    """`flags` are the switches that a user could pass for all functions, instead of a policy."""

    projects: list[str]
    programs: list[str]
    flags: list[str]
    budget: str
    model: str = ""

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            work = Path(shutil.copytree(data.CHECKOUT / "examples/gcc", Path(name, "gcc")))
            library = f"RLOPT=-I{data.CHECKOUT}/ffi/include -L{os.environ['RLOPT_BIN']}"
            make = '. "$0" && export_gcc_plugin_headers && make "$1"'
            commands.prepare(
                "bash", "-c", make, data.CHECKOUT / "scripts/env.sh", library, folder=work
            )
            model = Path(self.model).resolve() if self.model else self.train(work)
            plugin = [f"-fplugin={work}/passes.so", f"-fplugin-arg-passes-model={model}"]

            tables.header(["program"], ["image at -Os", "fixed flags", "policy"])
            all_ratios = []
            for program in map(Program.named, self.programs):
                plain, *others = (
                    program.build(work / output, RELEASE + Flags(flags), GCC)
                    for output, flags in [("plain", []), ("fixed", self.flags), ("policy", plugin)]
                )
                check_same_output(program.title, plain.run(), others[1].run())
                all_ratios.append([it.size() / plain.size() for it in others])
                tables.row(program.title, f"{plain.size():,}", *map(tables.change, all_ratios[-1]))
            means = (tables.mean_change(list(ratios)) for ratios in zip(*all_ratios, strict=True))
            tables.row("Geometric mean", "", *means)

    def train(self, work: Path) -> Path:
        (work / "modules").mkdir()
        for project in map(Project.named, self.projects):
            project.fetch()
            for index, source in enumerate(project.sampled_files()):
                module = work / f"modules/{project.name}-{index}-{source.stem}.i"
                flags = [PROJECT_HEADERS, "-Os", "-E", "-P"]
                command = project.compile_command(source, module, flags, GCC)
                commands.prepare(*command, folder=project.source_folder)
        commands.prepare(
            "trainer", "train", "--problem", "problem.toml", "--budget", self.budget, folder=work
        )
        commands.prepare("trainer", "export", "passes.onnx", folder=work)
        return work / "passes.rlopt"
