"""The kinds of step in experiments.toml. A new kind is a dataclass, and a line in KINDS."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

from .. import data
from ..commands import HarnessError
from .allocation import AllocationScores, Encoder, InstructionCounts
from .code_model import CodeModel
from .comparison import Comparison
from .curve import Curve
from .demo import Demo
from .gcc_passes import GccPasses
from .levers import FixedSwitches, Levers
from .own_profile import OwnProfile
from .random_policies import Csmith, OwnTests, RandomPolicies
from .sizes import Levels, Sizes
from .stack import Stack
from .tuning import Tuning


class Step(Protocol):
    def run(self) -> None:
        """Measures, and prints the results to standard output."""


KINDS: dict[str, Callable[..., Step]] = {
    "allocation-scores": AllocationScores,
    "code-model": CodeModel,
    "comparison": Comparison,
    "csmith": Csmith,
    "curve": Curve,
    "demo": Demo,
    "encoder": Encoder,
    "fixed-switches": FixedSwitches,
    "gcc-passes": GccPasses,
    "instruction-counts": InstructionCounts,
    "levels": Levels,
    "levers": Levers,
    "own-profile": OwnProfile,
    "own-tests": OwnTests,
    "random-policies": RandomPolicies,
    "sizes": Sizes,
    "stack": Stack,
    "tuning": Tuning,
}


def steps(experiment: str, changes: dict[str, Any]) -> list[Step]:
    """Reads every step of an experiment, so that a wrong key is found before the first runs.

    `changes` replace the keys of each step.
    """
    found = []
    for table in data.entry(data.EXPERIMENTS, experiment):
        kind = table.pop("kind", None)
        if kind not in KINDS:
            raise HarnessError(f"{data.EXPERIMENTS}: {kind!r} is not one of {', '.join(KINDS)}")
        for key in changes.keys() - inspect.signature(KINDS[kind]).parameters.keys():
            raise HarnessError(f"'{experiment}' takes no --{key.replace('_', '-')}")
        found.append(data.construct(KINDS[kind], table | changes, data.EXPERIMENTS))
    return found
