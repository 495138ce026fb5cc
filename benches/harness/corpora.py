"""Extracts projects and whole programs as corpora, once."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from . import cargo, commands, data
from .commands import HarnessError
from .modes import MODE_KEYS, Mode
from .programs import Program
from .projects import Project, replace_file

DEFAULT_LEVEL = "Oz"
# Commands run in this folder, so that they take corpora by name and report them by name.
FOLDER = data.PROJECTS_FOLDER / "corpus"


@dataclass
class CorpusSet:
    """An entry of corpora.toml, which explains the fields."""

    projects: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    modes: Sequence[str] = MODE_KEYS
    level: str = DEFAULT_LEVEL

    @classmethod
    def named(cls, name: str) -> Self:
        return data.construct(cls, data.entry(data.CORPORA, name), data.CORPORA)

    def extract(self) -> list[str]:
        """Returns the name of each corpus in FOLDER."""
        names = [extract(Project.named(project), self.level) for project in self.projects]
        for program in map(Program.named, self.programs):
            names += [extract_program(program, Mode.named(key)) for key in self.modes]
        return names


def extract(project: Project, level: str = DEFAULT_LEVEL) -> str:
    """Extracts a project unless that was done before, and returns its corpus's name in FOLDER."""
    name = project.name if level == DEFAULT_LEVEL else f"{project.name}-{level}"
    corpus = FOLDER / name
    project.fetch()
    if not corpus.is_dir():
        if project.uses_cargo:
            cargo.capture(project)
        build = project.build_folder
        commands.prepare("rlopt", "corpus", "extract", build, "--level", level, "-o", corpus)
    if project.exclude_modules:

        def exclude(description: dict[str, Any]) -> None:
            kept = [it for it in description["modules"] if it not in project.exclude_modules]
            description["modules"] = kept

        edit_description(corpus, exclude)
    return name


def extract_program(program: Program, mode: Mode) -> str:
    """Extracts a program in C or C++ as it is built in a mode, and returns its corpus's name.

    The front end's work is the same in all modes. So it is done once, and the corpora under LTO
    share their files with the separate one.
    """
    build = program.write_compile_commands(Mode.SEPARATE)
    separate = FOLDER / f"{program.name}.{Mode.SEPARATE.key}"
    corpus = FOLDER / f"{program.name}.{mode.key}"
    if not separate.is_dir():
        commands.prepare("rlopt", "corpus", "extract", build, "-o", separate)
    if not corpus.is_dir():
        partial = corpus.with_name(f"{corpus.name}.{os.getpid()}.partial")
        shutil.copytree(separate, partial, copy_function=os.link)
        partial.rename(corpus)

    def describe_link(description: dict[str, Any]) -> None:
        if len(description["modules"]) != len(program.sources()):
            raise HarnessError(f"{separate} does not match {program.title}'s sources: remove it")
        command = shlex.join(program.link_command(build, mode.release_flags().link))
        description["rlopt_build"]["link"] = {"directory": str(build), "command": command}
        description["rlopt_build"]["lto"] = None if mode is Mode.SEPARATE else mode.key

    edit_description(corpus, describe_link)
    return corpus.name


def edit_description(corpus: Path, edit: Callable[[dict[str, Any]], None]) -> None:
    path = corpus / "corpus_description.json"
    description = json.loads(path.read_text())
    edit(description)
    replace_file(path, json.dumps(description, indent=2))
