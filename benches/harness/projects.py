"""Fetches the projects of projects.toml, and gives each a build folder.

Sources come through cargo or apt, and are checked against their pinned hash. In
a build folder, `source` leads to the project, and a C or C++ project has a compile_commands.json.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import sys
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from . import commands, data, debian
from .commands import HarnessError
from .machines import MACHINES, Machine

COG = "cogapp==3.6.0"


class Compilers(NamedTuple):
    """The commands that compile C and C++."""

    c: str
    cxx: str


CLANG = Compilers(data.CLANG, data.CLANG_CXX)


@dataclass
class Project:
    """An entry of projects.toml, which explains the fields."""

    name: str
    sha256: str
    crate: str = ""
    debian: str = ""
    root: str = ""
    sources: list[str] | None = None
    flags: str = ""
    target: str = "host"
    exclude: list[str] = field(default_factory=list)
    at_most: int = sys.maxsize
    configure: dict[str, str] = field(default_factory=dict)
    cog: str = ""
    values: dict[str, str] = field(default_factory=dict)
    codegen_units: int = 16
    exclude_modules: list[str] = field(default_factory=list)

    @classmethod
    def named(cls, name: str) -> Self:
        table = data.entry(data.PROJECTS, name)
        while "like" in table:
            base = data.entry(data.PROJECTS, table.pop("like"))
            flags = f"{base.get('flags', '')} {table.get('flags', '')}"
            table = base | table | {"flags": flags}
        return data.construct(cls, table | {"name": name}, data.PROJECTS)

    @property
    def build_folder(self) -> Path:
        return data.PROJECTS_FOLDER / "build" / self.name

    @property
    def source_folder(self) -> Path:
        return data.PROJECTS_FOLDER / "sources" / self._archive_name / self.root

    @property
    def machine(self) -> Machine:
        if self.target not in MACHINES:
            raise HarnessError(f"{self.name}'s target is not one of {', '.join(MACHINES)}")
        return MACHINES[self.target]

    @property
    def uses_cargo(self) -> bool:
        return self.sources is None

    def fetch(self) -> None:
        """Downloads the sources unless they are there, and writes the build folder."""
        self._unpack()
        self.build_folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (self.build_folder / "source").symlink_to(self.source_folder)
        if not self.uses_cargo:
            self._write_headers()
            self.write_compile_commands(self.build_folder, self.sampled_files(), [])

    def source_files(self) -> list[Path]:
        """Returns all files to compile, relative to the source folder."""
        root = self.source_folder
        found = sorted({path for pattern in self.sources or [] for path in root.glob(pattern)})
        kept = [path for path in found if not any(path.match(glob) for glob in self.exclude)]
        return [path.relative_to(root) for path in kept]

    def sampled_files(self) -> list[Path]:
        """Returns the files of the project's own corpus, which need not link."""
        files = self.source_files()
        count = min(self.at_most, len(files))
        return [files[index * len(files) // count] for index in range(count)]

    def compile_flags(self) -> list[str]:
        """Returns the flags of every file, for a compiler that runs in the source folder."""
        own = [flag.replace("{checkout}", str(data.CHECKOUT)) for flag in shlex.split(self.flags)]
        return ["-Oz", "-w", f"-I{self.build_folder}", *own, *self.machine.compile_flags()]

    def compile_command(
        self, source: Path, object_file: Path, flags: list[str], compilers: Compilers = CLANG
    ) -> list[str]:
        """Returns the command that compiles a file, with `flags` after the project's own."""
        compiler = compilers.c if source.suffix == ".c" else compilers.cxx
        return [compiler, *self.compile_flags(), *flags, "-c", str(source), "-o", str(object_file)]

    def write_compile_commands(self, folder: Path, sources: list[Path], flags: list[str]) -> None:
        """Writes a compile_commands.json that adds `flags`, and whose objects are in `folder`."""
        entries = [
            {
                "directory": str(self.source_folder),
                "file": str(source),
                "arguments": self.compile_command(source, object_file, flags),
            }
            for source, object_file in zip(sources, object_files(folder, sources), strict=True)
        ]
        replace_file(folder / "compile_commands.json", json.dumps(entries, indent=1))

    @property
    def _archive_name(self) -> str:
        return self.crate.replace("@", "-") or self.debian.partition("/")[2]

    def _unpack(self) -> None:
        sources, name = data.PROJECTS_FOLDER / "sources", self._archive_name
        if (sources / name).is_dir():
            return
        commands.note(f"Fetching {self.crate or self.debian} into {sources}")
        sources.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=sources) as work:
            downloads = self._download(Path(work))
            pinned = [file for file in downloads if sha256_of(file) == self.sha256]
            if not pinned:
                raise HarnessError(f"no download of {name} has the hash that projects.toml pins")
            with tarfile.open(pinned[0]) as archive:
                archive.extractall(Path(work, "unpacked"))
            (top_folder,) = Path(work, "unpacked").iterdir()
            top_folder.rename(sources / name)

    def _download(self, work: Path) -> list[Path]:
        """Returns the files that may be the archive. Cargo keeps one for each registry."""
        if self.debian:
            suite, package = self.debian.partition("_")[0].split("/")
            debian.download_source(package, suite, work)
            return list(work.iterdir())
        # Unlike `cargo fetch`, this downloads the one crate without its dependencies.
        commands.output("cargo", "info", "--quiet", self.crate.split("+")[0], folder=work)
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        return list(cargo_home.glob(f"registry/cache/*/{self._archive_name}.crate"))

    def _write_headers(self) -> None:
        for header, template in self.configure.items():
            text = (self.source_folder / template).read_text() if template else ""
            replace_file(self.build_folder / header, configure_file(text, self.values))
        if self.cog:
            self._run_cog(self.source_folder / self.cog)

    def _run_cog(self, folder: Path) -> None:
        """Makes the generated headers that Debian leaves out of a project's sources."""
        options = ["-d", "-e", *(f"-D{name}={value}" for name, value in self.values.items())]
        for generator in folder.glob("*_generator.h"):
            header = folder.parent / generator.name.replace("_generator", "")
            if not header.exists():
                cog = [sys.executable, "-m", "cogapp", *options, "-o", str(header), str(generator)]
                commands.prepare(*cog, variables={"PYTHONPATH": data.pypi_folder(COG)})


def object_files(folder: Path, sources: list[Path]) -> list[Path]:
    """Numbers the objects, because sources in different folders may have the same name."""
    return [folder / f"{index}.o" for index in range(len(sources))]


def sha256_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def configure_file(template: str, values: dict[str, str]) -> str:
    """Does as much of CMake's configure_file as these projects need."""

    def define(match: re.Match[str]) -> str:
        boolean, name, rest = match.groups()
        if boolean:
            return f"#define {name} {int(name in values)}"
        return f"#define {name}{rest}" if name in values else ""

    text = re.sub(r"#cmakedefine(01)? (\w+)(.*)", define, template)
    return re.sub(r"@(\w+)@", lambda match: values.get(match[1], ""), text)


def replace_file(path: Path, text: str) -> None:
    """Writes a file in one step, so that no other process reads a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_text(text)
    partial.replace(path)
