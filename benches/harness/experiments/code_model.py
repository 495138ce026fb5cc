"""The experiment on code models."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import code_pairs, commands, data, policies

FOLDER = policies.RUNS / "code"


@dataclass
class Stage:
    """One command of `trainer code` that trains `run`, starting from `model`."""

    command: str
    model: str
    run: str
    options: str
    evaluate: bool = False
    note: str = ""


@dataclass
class CodeModel:
    """Generates pairs, makes a new model that is named `untrained`, and trains it in stages.

    `training` and `test` are ranges of the pairs, each as a start and an end. An interrupted
    experiment resumes.
    """

    pairs: int
    seed: int
    training: list[int]
    test: list[int]
    model_options: str
    evaluation_options: str
    stages: list[dict[str, Any]]

    def run(self) -> None:
        stages = [data.construct(Stage, table, data.EXPERIMENTS) for table in self.stages]
        FOLDER.mkdir(parents=True, exist_ok=True)
        pairs = code_pairs.generate(self.pairs, self.seed)
        write_pairs(FOLDER / "train.jsonl", pairs[slice(*self.training)])
        write_pairs(FOLDER / "test.jsonl", pairs[slice(*self.test)])

        if not (FOLDER / "untrained").is_dir():
            trainer_code("new", "train.jsonl", "-o", "untrained", options=self.model_options)
        for stage in stages:
            if stage.note:
                commands.note(stage.note)
            folders = ["--model", stage.model, "--run", stage.run]
            trainer_code(stage.command, "train.jsonl", *folders, options=stage.options)
            if stage.evaluate:
                folders = ["--model", stage.run, "-o", f"{stage.run}.results"]
                trainer_code("evaluate", "test.jsonl", *folders, options=self.evaluation_options)


def write_pairs(path: Path, pairs: list[code_pairs.Pair]) -> None:
    lines = [json.dumps({"source": source, "target": target}) for source, target in pairs]
    path.write_text("".join(f"{line}\n" for line in lines))


def trainer_code(*arguments: str, options: str) -> None:
    # So small a model gains little from threads, and their number would change its sums.
    variables = {"OMP_NUM_THREADS": "1"}
    command = ["trainer", "code", *arguments, *shlex.split(options)]
    commands.run(*command, folder=FOLDER, variables=variables)
