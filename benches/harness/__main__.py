"""The harness's command line, which `benches/run.sh` starts."""

import argparse
import shlex
import sys
from pathlib import Path

from . import corpora, data, experiments, policies
from .commands import HarnessError
from .machines import MACHINES
from .modes import MODE_KEYS, Flags, Mode
from .programs import Program
from .projects import Project


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run.sh", description="Builds real projects, trains on them, and measures."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    measure = commands.add_parser(
        "measure",
        help="run an experiment of benches/experiments.toml",
        description="An option replaces the experiment's key of the same name.",
        argument_default=argparse.SUPPRESS,
    )
    measure.add_argument("experiment")
    measure.add_argument("--part", choices=["training", "validation", "test"])
    measure.add_argument("--programs", nargs="+", metavar="NAME", help="instead of a part")
    measure.add_argument("--modes", nargs="+", choices=MODE_KEYS)
    measure.add_argument("--model", metavar="FILE", help="instead of the shipped policy for clang")
    measure.add_argument("--rust-model", metavar="FILE", help="the same for rustc")
    measure.add_argument("--budget", metavar="TIME", help="of each search or training run")
    measure.add_argument("--jobs", type=int, metavar="N", help="compilers of each search")
    measure.add_argument("--runs", type=int, metavar="N", help="timed runs of each workload")
    measure.add_argument("--count", type=int, metavar="N", help="of Csmith's programs")
    measure.add_argument("--machines", nargs="+", choices=MACHINES)

    train = commands.add_parser("train", help="replace shipped policies, by models/recipes.toml")
    train.add_argument("policies", nargs="*", metavar="policy", help="default: all of them")

    fetch = commands.add_parser("fetch", help="fetch projects of benches/projects.toml")
    fetch.add_argument("projects", nargs="+", metavar="project")

    extract = commands.add_parser("extract", help="extract a project, and print its corpus's path")
    extract.add_argument("project")

    extract_set = commands.add_parser(
        "corpora", help="extract a set of benches/corpora.toml, and print each corpus's path"
    )
    extract_set.add_argument("set")

    build = commands.add_parser(
        "build", help="build a C or C++ program of benches/programs.toml, and print its size"
    )
    build.add_argument("program")
    build.add_argument("output", type=Path)
    build.add_argument("--flags", default="", help="more compiler flags, quoted as for a shell")
    build.add_argument("--link-flags", default="", help="the same for the link")
    build.add_argument("--mode", choices=MODE_KEYS, default=Mode.SEPARATE.key)
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> None:
    match arguments.command:
        case "measure":
            changes = vars(arguments).copy()
            del changes["command"], changes["experiment"]
            for step in experiments.steps(arguments.experiment, changes):
                step.run()
        case "train":
            for name in arguments.policies or data.read(data.RECIPES):
                policies.retrain_shipped(name)
        case "fetch":
            for name in arguments.projects:
                Project.named(name).fetch()
        case "extract":
            print(corpora.FOLDER / corpora.extract(Project.named(arguments.project)))
        case "corpora":
            for name in corpora.CorpusSet.named(arguments.set).extract():
                print(corpora.FOLDER / name)
        case "build":
            flags = Mode.named(arguments.mode).release_flags()
            flags += Flags(shlex.split(arguments.flags), shlex.split(arguments.link_flags))
            print(Program.named(arguments.program).build(arguments.output, flags).size())


def main() -> None:
    try:
        run(parse_arguments())
    except (HarnessError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
