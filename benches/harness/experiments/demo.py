"""The way from a project to a smaller program, in a few minutes."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from .. import commands, data, tables
from ..commands import HarnessError
from ..corpora import CorpusSet
from ..executables import check_same_output
from ..modes import Mode
from ..policies import Recipe
from ..programs import Program
from ..releases import Release


@dataclass
class Demo:
    """Runs a trial of a program under full LTO, and then trains a policy on other programs.

    The variable BUDGET replaces both budgets, as in `make demo BUDGET=20s`.
    """

    program: str
    trial_budget: str
    corpora: str
    options: str
    training_budget: str

    def run(self) -> None:
        work = data.CACHE / "demo"
        if work.exists():
            shutil.rmtree(work)
        work.mkdir(parents=True)
        release = Release(Program.named(self.program), Mode.FULL)
        self.trial(release, work)
        self.train(release, work)
        commands.note(f"\nThe report, the pack, the run and the programs are in {work}")

    def trial(self, release: Release, work: Path) -> None:
        announce(f"Building a {release.program.title} program with -Oz and full LTO")
        build = write_build(release, work / "build")
        plain = release.plain()
        shutil.copy(plain.path, build / release.program.name)

        announce("rlopt trial")
        pack, budget = work / "tuned.pack", os.environ.get("BUDGET") or self.trial_budget
        options = ["--budget", budget, "--pack", str(pack), "--html", str(work / "report.html")]
        commands.run("rlopt", "trial", build, *options)

        announce("Building with the pack, and running both programs")
        tuned = release.with_pack(work / "tuned", pack)
        printed = tuned.run()
        check_same_output(str(release), plain.run(), printed)
        print(f"Both programs print: {printed.strip()}\n")
        commands.run("rlopt", "explain", plain.path, tuned.path, "--top", "4")

    def train(self, release: Release, work: Path) -> None:
        corpus_set = CorpusSet.named(self.corpora)
        announce(f"Training an inlining policy from nothing, on {', '.join(corpus_set.projects)}")
        corpus_set.extract()
        budget = os.environ.get("BUDGET") or self.training_budget
        recipe = Recipe(self.corpora, self.options)
        model = recipe.train(work / "rlopt-run", work / "model.onnx", "--budget", budget)

        announce(f"Building {release.program.title}, which it has not seen, with that policy alone")
        separate = Release(release.program, Mode.SEPARATE)
        plain, trained = separate.plain(), separate.with_policy(work / "with-policy", model)
        change = tables.change(separate.size_ratio(plain, trained))
        print(f"Linked size without LTO, -Oz: {plain.size()} bytes")
        print(f"With the new policy:          {trained.size()} bytes ({change})")
        latency = commands.output("rlopt", "bench", model).strip()
        print(f"Time per decision:            {latency}", flush=True)


def write_build(release: Release, folder: Path) -> Path:
    """Writes a build folder whose compile_commands.json also has the program's link."""
    program, objects = release.program, release.program.write_compile_commands(release.mode)
    if program.is_rust:
        raise HarnessError("the demo takes a program in C or C++")
    link = program.link_command(objects, release.mode.release_flags().link)
    entries = json.loads((objects / "compile_commands.json").read_text())
    output = ["-o", program.name]
    entries.append({"directory": str(folder), "file": program.name, "arguments": link + output})
    folder.mkdir()
    (folder / "compile_commands.json").write_text(json.dumps(entries, indent=1))
    return folder


def announce(title: str) -> None:
    commands.note(f"\n== {title}")
