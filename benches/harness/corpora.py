"""Extracts projects as corpora, once."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import commands, data
from .projects import Project, replace_file

DEFAULT_LEVEL = "Oz"
# Commands run in this folder, so that they take corpora by name and report them by name.
FOLDER = data.PROJECTS_FOLDER / "corpus"


@dataclass
class CorpusSet:
    """An entry of corpora.toml, which explains the fields."""

    projects: list[str]
    level: str = DEFAULT_LEVEL

    @classmethod
    def named(cls, name: str) -> Self:
        return data.construct(cls, data.entry(data.CORPORA, name), data.CORPORA)

    def extract(self) -> list[str]:
        """Returns the name of each project's corpus in FOLDER."""
        return [extract(Project.named(project), self.level) for project in self.projects]


def extract(project: Project, level: str = DEFAULT_LEVEL) -> str:
    """Extracts a project unless that was done before, and returns its corpus's name in FOLDER."""
    name = project.name if level == DEFAULT_LEVEL else f"{project.name}-{level}"
    corpus = FOLDER / name
    project.fetch()
    if not corpus.is_dir():
        if project.uses_cargo:
            capture_cargo_build(project)
        build = project.build_folder
        commands.prepare("trainer", "corpus", "extract", build, "--level", level, "-o", corpus)
    if project.exclude_modules:
        remove_modules(corpus, project.exclude_modules)
    return name


def capture_cargo_build(project: Project) -> None:
    """Builds a cargo project for size, while `rlopt` keeps its modules in the build folder."""
    variables = {
        "RUSTC_WRAPPER": "rlopt",
        "RLOPT_CAPTURE": str(project.build_folder),
        "CARGO_TARGET_DIR": str(project.build_folder / "target"),
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "z",
        "CARGO_PROFILE_RELEASE_LTO": "false",
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": str(project.codegen_units),
    }
    manifest = project.build_folder / "source/Cargo.toml"
    build = ["cargo", "build", "--quiet", "--locked", "--release"]
    commands.prepare(*build, "--manifest-path", manifest, variables=variables)


def remove_modules(corpus: Path, modules: list[str]) -> None:
    path = corpus / "corpus_description.json"
    description = json.loads(path.read_text())
    description["modules"] = [name for name in description["modules"] if name not in modules]
    replace_file(path, json.dumps(description, indent=2))
