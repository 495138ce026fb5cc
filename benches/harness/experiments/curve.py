"""How a policy gains with the compute that its training gets."""

import statistics
from dataclasses import dataclass

from .. import corpora, data, plots, policies, tables
from ..modes import Mode
from ..policies import Evaluation, Recipe
from ..programs import Program
from ..projects import replace_file


@dataclass
class Curve:
    """Stops a recipe's run after each count of `iterations`, and measures its best policy so far.

    A figure is the geometric mean of the changes in the images of the `programs`. The experiment
    prints them, and draws them into the checkout's file `plot`. An interrupted one resumes.
    """

    recipe: str
    iterations: list[int]
    programs: list[str]
    plot: str

    def run(self) -> None:
        recipe, run = Recipe.named(self.recipe), policies.RUNS / "curve"
        programs = [Program.named(name) for name in self.programs]
        changes: dict[Mode, list[float]] = {mode: [] for mode in Mode}
        tables.header(["iterations"], [mode.value for mode in Mode])
        for count in self.iterations:
            model = run / f"{count}.rlopt"
            if not model.exists():
                recipe.train(run, model.with_suffix(".onnx"), "--set", f"iterations={count}")
            for mode in Mode:
                names = [corpora.extract_program(program, mode) for program in programs]
                ratios = [Evaluation.of(name, "--model", model).ratio("linked") for name in names]
                changes[mode].append(statistics.geometric_mean(ratios))
            tables.row(f"{count:,}", *(tables.change(changes[mode][-1]) for mode in Mode))
        lines = {mode.value: [100 * (ratio - 1) for ratio in changes[mode]] for mode in Mode}
        svg = plots.percent_lines("iterations of training", self.iterations, lines)
        replace_file(data.CHECKOUT / self.plot, svg)
