"""The way from a project to a smaller program, in a few minutes."""

import os
import shlex
import shutil
from dataclasses import dataclass

from .. import commands, data, releases, tables
from ..corpora import CorpusSet
from ..executables import check_same_output
from ..modes import RELEASE_LINK, Mode
from ..policies import Recipe
from ..programs import Program


@dataclass
class Demo:
    """Trains a policy on a set of corpora, and builds another program with it and without it.

    The variable BUDGET replaces `budget`, as in `make demo BUDGET=1m`.
    """

    corpora: str
    options: str
    budget: str
    program: str

    def run(self) -> None:
        work = data.CACHE / "demo"
        if work.exists():
            shutil.rmtree(work)
        work.mkdir(parents=True)

        corpus_set = CorpusSet.named(self.corpora)
        announce(f"Fetching {', '.join(corpus_set.projects)}, and extracting their corpora")
        corpus_set.extract()

        announce("Training and exporting")
        budget = os.environ.get("BUDGET") or self.budget
        recipe = Recipe(self.corpora, self.options)
        model = recipe.train(work / "rlopt-run", work / "model.onnx", "--budget", budget)

        program = Program.named(self.program)
        announce(f"Building a {program.title} program with -Oz, then with the policy too")
        flags = Mode.SEPARATE.release_flags()
        policy_flags = releases.rlopt_flags(Mode.SEPARATE, "--model", model)
        commands.note(shlex.join(policy_flags.compile))
        baseline = program.build(work / "plain", flags)
        policy = program.build(work / "with-policy", flags + policy_flags)

        announce("Running both")
        printed = policy.run()
        check_same_output(self.program, baseline.run(), printed)
        change = tables.change(policy.size() / baseline.size())
        remark = f"{change}; not trained on {program.title}"
        print(f"Both programs print: {printed.strip()}")
        print(f"Both are linked with:     {RELEASE_LINK}")
        print(f"Linked size, -Oz:         {baseline.size()} bytes")
        print(f"Linked size, with policy: {policy.size()} bytes ({remark})")
        latency = commands.output("rlopt", "bench", model).strip()
        print(f"Time per decision:        {latency}", flush=True)
        commands.note(f"The run, the model and both programs are in {work}")


def announce(title: str) -> None:
    commands.note(f"\n== {title}")
