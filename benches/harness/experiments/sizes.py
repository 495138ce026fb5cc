"""Experiments on the size of code."""

import shlex
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .. import commands, corpora, policies, tables
from ..corpora import CorpusSet
from ..policies import WORST_MODULE_TITLE, Evaluation, Recipe
from ..programs import Executable, Flags, Program, check_same_output
from ..projects import Project


@dataclass
class CorpusSizes:
    """Evaluates the shipped policy on each corpus of a set."""

    corpora: str

    def run(self) -> None:
        names = CorpusSet.named(self.corpora).extract()
        tables.header(["project"], ["`-Oz`, bytes", "policy, bytes", "linked", WORST_MODULE_TITLE])
        ratios = []
        for name in names:
            evaluation = Evaluation.of(name)
            linked = evaluation.report["linked"]
            ratios.append(evaluation.ratio("linked"))
            tables.row(
                name,
                f"{linked['baseline']:,}",
                f"{linked['policy']:,}",
                tables.change(ratios[-1]),
                tables.change(evaluation.worst_module_ratio()),
            )
        tables.row("geometric mean", "", "", tables.change(statistics.geometric_mean(ratios)), "")


@dataclass
class ProgramSizes:
    """Builds whole programs with and without the shipped policy, and compares size and CPU time.

    Each program is built in each of the ways in `builds`. A way has a name, and may have flags to
    `compile` with and flags to `link` with. Both sides of a comparison run `rounds` times.
    """

    programs: list[str]
    builds: dict[str, dict[str, str]]
    rounds: int

    def run(self) -> None:
        policy_flags = policies.build_flags()
        figures = ["heuristic, bytes", "policy, bytes", "linked", "CPU time"]
        tables.header(["program", "level"], figures)
        for name in self.programs:
            for build, texts in self.builds.items():
                flags = Flags(**{stage: shlex.split(text) for stage, text in texts.items()})
                tables.row(name, f"`{build}`", *self.compare(name, flags, policy_flags))

    def compare(self, name: str, flags: Flags, policy_flags: Flags) -> list[str]:
        program = Program.named(name)
        with tempfile.TemporaryDirectory() as work:
            baseline = program.build(Path(work, "plain"), flags)
            policy = program.build(Path(work, "policy"), flags + policy_flags)
            check_same_output(name, baseline.run(), policy.run())
            return [
                f"{baseline.size():,}",
                f"{policy.size():,}",
                tables.change(policy.size() / baseline.size()),
                tables.change(self.time_ratio(baseline, policy), decimals=0),
            ]

    def time_ratio(self, baseline: Executable, policy: Executable) -> float:
        """The two programs take turns, so that a busy moment slows them alike."""
        ratios = []
        for _ in range(self.rounds):
            baseline_seconds = baseline.cpu_seconds()
            ratios.append(policy.cpu_seconds() / baseline_seconds)
        return statistics.median(ratios)


@dataclass
class Tuning:
    """Tunes each project in `budgets` for that time, starting from an empty library."""

    budgets: dict[str, str]

    def run(self) -> None:
        names = [corpora.extract(Project.named(project)) for project in self.budgets]
        with tempfile.TemporaryDirectory() as library:
            for name, budget in zip(names, self.budgets.values(), strict=True):
                print(f"{name}:{budget}")
                corpus = corpora.FOLDER / name
                commands.run("trainer", "tune", corpus, "--library", library, "--budget", budget)


@dataclass
class Comparison:
    """Trains a policy for each variant, and evaluates it on a set of unseen corpora.

    A variant is the options of `trainer train` that are added to the common `options`.
    """

    training: str
    unseen: str
    options: str
    variants: list[str]

    def run(self) -> None:
        recipe = Recipe(self.training, self.options)
        unseen = CorpusSet.named(self.unseen).extract()
        tables.header(["options"], [*unseen, WORST_MODULE_TITLE])
        for variant in self.variants:
            with tempfile.TemporaryDirectory() as run:
                model = recipe.train(Path(run), Path(run, "model.onnx"), *shlex.split(variant))
                evaluations = [Evaluation.of(name, "--model", model) for name in unseen]
            changes = [tables.change(evaluation.ratio("linked")) for evaluation in evaluations]
            worst = max(evaluation.worst_module_ratio() for evaluation in evaluations)
            tables.row(f"`{variant}`", *changes, tables.change(worst))
