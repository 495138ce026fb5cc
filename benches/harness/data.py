"""Where things are, and how the TOML files are read. `scripts/env.sh` sets the variables."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import commands
from .commands import HarnessError

CHECKOUT = Path(os.environ["RLOPT_ROOT"])
CACHE = Path(os.environ["RLOPT_CACHE"]).resolve()
PROJECTS_FOLDER = Path(os.environ["RLOPT_PROJECTS"]).resolve()
LLVM_MAJOR = os.environ["LLVM_MAJOR"]
CLANG = f"clang-{LLVM_MAJOR}"
CLANG_CXX = f"clang++-{LLVM_MAJOR}"
PROFDATA = f"llvm-profdata-{LLVM_MAJOR}"

PROJECTS = CHECKOUT / "benches/projects.toml"
CORPORA = CHECKOUT / "benches/corpora.toml"
PROGRAMS = CHECKOUT / "benches/programs.toml"
EXPERIMENTS = CHECKOUT / "benches/experiments.toml"
RECIPES = CHECKOUT / "models/recipes.toml"
WORKLOADS = CHECKOUT / "benches/workloads"

T = TypeVar("T")


def root_with(folder: str) -> Path:
    """Returns the root under which a Debian package's folder is.

    For a user who is not root, set-up unpacks packages into the cache folder.
    """
    unpacked = CACHE / "debian"
    return unpacked if (unpacked / folder).is_dir() else Path("/")


def pypi_folder(package: str) -> str:
    """Installs a pinned package as set-up does, and returns its folder for PYTHONPATH."""
    script = CHECKOUT / "scripts/env.sh"
    return commands.output("bash", "-c", '. "$0" && pypi_folder "$1"', script, package).strip()


def read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise HarnessError(f"{file}: {error}") from error


def entry(file: Path, name: str) -> Any:
    """Returns what a file has under a name."""
    entries = read(file)
    if name not in entries:
        raise HarnessError(f"{file} has no '{name}'; it has {', '.join(entries)}")
    return entries[name]


def construct(kind: Callable[..., T], table: dict[str, Any], file: Path) -> T:
    """Makes a dataclass from a table of a file, which must have the same fields."""
    try:
        return kind(**table)
    except TypeError as error:
        raise HarnessError(f"{file}: {error}") from error
