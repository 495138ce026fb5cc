"""The kinds of step in experiments.toml. A new kind is a dataclass, and a line in KINDS."""

from collections.abc import Callable
from typing import Protocol

from .. import data
from ..commands import HarnessError
from .allocation import AllocationScores, Encoder, InstructionCounts
from .code_model import CodeModel
from .demo import Demo
from .sizes import Comparison, CorpusSizes, ProgramSizes, Tuning


class Step(Protocol):
    def run(self) -> None:
        """Measures, and prints the results to standard output."""


KINDS: dict[str, Callable[..., Step]] = {
    "allocation-scores": AllocationScores,
    "code-model": CodeModel,
    "comparison": Comparison,
    "corpus-sizes": CorpusSizes,
    "demo": Demo,
    "encoder": Encoder,
    "instruction-counts": InstructionCounts,
    "program-sizes": ProgramSizes,
    "tuning": Tuning,
}


def steps(experiment: str) -> list[Step]:
    """Reads every step of an experiment, so that a wrong key is found before the first runs."""
    found = []
    for table in data.entry(data.EXPERIMENTS, experiment):
        kind = table.pop("kind", None)
        if kind not in KINDS:
            raise HarnessError(f"{data.EXPERIMENTS}: {kind!r} is not one of {', '.join(KINDS)}")
        found.append(data.construct(KINDS[kind], table, data.EXPERIMENTS))
    return found
