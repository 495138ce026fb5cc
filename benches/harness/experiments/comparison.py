"""How the training algorithms and their settings compare."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import tables
from ..modes import MODE_KEYS, Mode
from ..policies import Recipe
from ..programs import Program
from ..releases import Release


@dataclass
class Comparison:
    """Trains a policy for each variant, and prints how it changes the images of unseen programs.

    A variant is the options of `trainer train` that are added to the common `options`.
    """

    training: str
    programs: list[str]
    options: str
    variants: list[str]
    modes: Sequence[str] = MODE_KEYS

    def run(self) -> None:
        recipe = Recipe(self.training, self.options)
        programs = [Program.named(name) for name in self.programs]
        releases = [Release(program, Mode.named(key)) for program in programs for key in self.modes]
        tables.header(["options"], [str(release) for release in releases])
        for variant in self.variants:
            changes = []
            with tempfile.TemporaryDirectory() as run:
                model = recipe.train(Path(run), Path(run, "model.onnx"), *shlex.split(variant))
                for release in releases:
                    policy = release.with_policy(Path(run, "program"), model)
                    changes.append(tables.change(release.size_ratio(release.plain(), policy)))
            tables.row(f"`{variant}`", *changes)
