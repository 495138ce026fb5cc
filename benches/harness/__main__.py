"""The harness's command line, which `benches/run.sh` starts."""

import argparse
import shlex
import sys
from pathlib import Path

from . import corpora, data, experiments, policies
from .commands import HarnessError
from .programs import Flags, Program
from .projects import Project


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run.sh", description="Builds real projects, trains on them, and measures."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    measure = commands.add_parser("measure", help="run an experiment of benches/experiments.toml")
    measure.add_argument("experiment")

    train = commands.add_parser("train", help="replace shipped policies, by models/recipes.toml")
    train.add_argument("policies", nargs="*", metavar="policy", help="default: all of them")

    fetch = commands.add_parser("fetch", help="fetch projects of benches/projects.toml")
    fetch.add_argument("projects", nargs="+", metavar="project")

    extract = commands.add_parser("extract", help="extract a project, and print its corpus's path")
    extract.add_argument("project")

    build = commands.add_parser(
        "build", help="build a program of benches/programs.toml, and print its size"
    )
    build.add_argument("program")
    build.add_argument("output", type=Path)
    build.add_argument("--flags", default="", help="more compiler flags, quoted as for a shell")
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> None:
    match arguments.command:
        case "measure":
            for step in experiments.steps(arguments.experiment):
                step.run()
        case "train":
            for name in arguments.policies or data.read(data.RECIPES):
                policies.retrain_shipped(name)
        case "fetch":
            for name in arguments.projects:
                Project.named(name).fetch()
        case "extract":
            print(corpora.FOLDER / corpora.extract(Project.named(arguments.project)))
        case "build":
            flags = Flags(compile=shlex.split(arguments.flags))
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
