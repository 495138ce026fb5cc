"""Experiments on register allocation."""

import shlex
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .. import commands, corpora, policies, releases, tables
from ..corpora import CorpusSet
from ..executables import Executable, check_same_output
from ..modes import Flags, Mode
from ..policies import Evaluation, Recipe
from ..programs import Program


@dataclass
class AllocationScores:
    """Evaluates the shipped policy of a problem on each corpus of a set."""

    problem: str
    corpora: str

    def run(self) -> None:
        print_scores(CorpusSet.named(self.corpora), "--problem", self.problem)


@dataclass
class InstructionCounts:
    """Builds whole programs with and without a shipped policy, and runs them in cachegrind."""

    problem: str
    programs: list[str]
    level: str
    flags: str

    def run(self) -> None:
        flags = Mode.SEPARATE.release_flags(self.level) + Flags(shlex.split(self.flags))
        policy_flags = releases.rlopt_flags(Mode.SEPARATE, "--problem", self.problem)
        figures = ["instructions", "change", "data reads", "change", "data writes", "change"]
        tables.header(["program"], [*figures, "image, bytes", "change"])
        for name in self.programs:
            program = Program.named(name)
            with tempfile.TemporaryDirectory() as work:
                # Both get the same path, since a program's own name can change what it executes.
                path = Path(work, "program")
                expected, baseline = count_and_measure(program.build(path, flags))
                printed, policy = count_and_measure(program.build(path, flags + policy_flags))
            check_same_output(name, expected, printed)
            cells = []
            for before, after in zip(baseline, policy, strict=True):
                cells += [f"{before:,}", tables.change(after / before)]
            tables.row(name, *cells)


@dataclass
class Encoder:
    """Trains an encoder on a recipe's corpora, and then that recipe's policy with the encoder.

    Both are evaluated on the set `unseen`. An interrupted experiment resumes.
    """

    recipe: str
    unseen: str
    encoder_options: str
    policy_options: str

    def run(self) -> None:
        recipe, unseen = Recipe.named(self.recipe), CorpusSet.named(self.unseen)
        runs = policies.RUNS / "encoder"
        encoder = runs / "encoder.onnx"
        if not encoder.with_suffix(".rlopt").exists():
            names = [*CorpusSet.named(recipe.corpora).extract(), "--validate", *unseen.extract()]
            options = [*shlex.split(self.encoder_options), "-o", str(encoder)]
            commands.run("trainer", "encoder", *names, *options, folder=corpora.FOLDER)
        options = ["--encoder", str(encoder), *shlex.split(self.policy_options)]
        model = recipe.train(runs / "policy", runs / "policy.onnx", *options)
        print_scores(unseen, "--model", model)


def count_and_measure(executable: Executable) -> tuple[str, list[int]]:
    """Returns what a program prints, and its counts followed by its size."""
    printed, counts = executable.run_in_cachegrind()
    return printed, [*counts, executable.size()]


def print_scores(corpus_set: CorpusSet, *policy_options: str | Path) -> None:
    names = corpus_set.extract()
    tables.header(["project"], ["score", "functions changed", "their geometric mean"])
    totals, means_of_changed = [], []
    for project, name in zip(corpus_set.projects, names, strict=True):
        evaluation = Evaluation.of(name, *policy_options)
        score = evaluation.report["score"]
        functions, changed = score["functions"], score["changed"]
        totals.append(evaluation.ratio("score"))
        # The report's mean is over all functions, and those that did not change have a ratio of 1.
        means_of_changed.append(score["geometric_mean"] ** (functions / max(changed, 1)))
        tables.row(
            project,
            tables.change(totals[-1]),
            f"{changed} of {functions}",
            tables.change(means_of_changed[-1]),
        )
    tables.row(
        "geometric mean",
        tables.change(statistics.geometric_mean(totals)),
        "",
        tables.change(statistics.geometric_mean(means_of_changed)),
    )
