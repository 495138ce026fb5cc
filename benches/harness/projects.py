"""Fetches the projects of projects.toml, and gives each a build folder.

Sources come through cargo, and are checked against their pinned hash. In a build folder, `source`
leads to the project, and a C or C++ project has a compile_commands.json.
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
from typing import Self

from . import commands, data
from .commands import HarnessError


@dataclass
class Project:
    """An entry of projects.toml, which explains the fields."""

    name: str
    crate: str
    sha256: str
    root: str = ""
    sources: list[str] = field(default_factory=list)
    flags: str = ""
    exclude: list[str] = field(default_factory=list)
    at_most: int = sys.maxsize
    configure: dict[str, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    codegen_units: int = 16
    exclude_modules: list[str] = field(default_factory=list)

    @classmethod
    def named(cls, name: str) -> Self:
        table = data.entry(data.PROJECTS, name)
        if "like" in table:
            base = data.entry(data.PROJECTS, table.pop("like"))
            flags = f"{base.get('flags', '')} {table.get('flags', '')}"
            table = base | table | {"flags": flags}
        return data.construct(cls, table | {"name": name}, data.PROJECTS)

    @property
    def build_folder(self) -> Path:
        return data.PROJECTS_FOLDER / "build" / self.name

    @property
    def source_folder(self) -> Path:
        return data.PROJECTS_FOLDER / "sources" / self._crate_folder_name / self.root

    @property
    def uses_cargo(self) -> bool:
        return not self.sources

    def fetch(self) -> None:
        """Downloads the sources unless they are there, and writes the build folder."""
        self._unpack_crate()
        self.build_folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (self.build_folder / "source").symlink_to(self.source_folder)
        if not self.uses_cargo:
            self._write_headers()
            self._write_compile_commands()

    def source_files(self) -> list[Path]:
        """Returns the files to compile, relative to the source folder."""
        root = self.source_folder
        found = sorted({path for pattern in self.sources for path in root.glob(pattern)})
        kept = [path for path in found if not any(path.match(glob) for glob in self.exclude)]
        count = min(self.at_most, len(kept))
        return [kept[index * len(kept) // count].relative_to(root) for index in range(count)]

    def compile_flags(self) -> list[str]:
        """Returns the flags of every file, for a compiler that runs in the source folder."""
        flags = ["-Oz", "-w", f"-I{self.build_folder}", *shlex.split(self.flags)]
        # Without root, set-up unpacks the other target's headers into the cache folder.
        unpacked = data.CACHE / "debian"
        if "--target=aarch64-linux-gnu" in flags and (unpacked / "usr/aarch64-linux-gnu").is_dir():
            flags.append(f"--sysroot={unpacked}")
        return flags

    @property
    def _crate_folder_name(self) -> str:
        return self.crate.replace("@", "-")

    def _unpack_crate(self) -> None:
        sources, name = data.PROJECTS_FOLDER / "sources", self._crate_folder_name
        if (sources / name).is_dir():
            return
        commands.note(f"Fetching {self.crate} into {sources}")
        sources.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=sources) as work:
            # Unlike `cargo fetch`, this downloads the one crate without its dependencies.
            commands.output("cargo", "info", "--quiet", self.crate.split("+")[0], folder=Path(work))
            with tarfile.open(self._downloaded_archive()) as archive:
                archive.extractall(work)
            Path(work, name).rename(sources / name)

    def _downloaded_archive(self) -> Path:
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        for archive in cargo_home.glob(f"registry/cache/*/{self._crate_folder_name}.crate"):
            if hashlib.sha256(archive.read_bytes()).hexdigest() == self.sha256:
                return archive
        raise HarnessError(f"no download of {self.crate} has the hash that projects.toml pins")

    def _write_headers(self) -> None:
        for header, template in self.configure.items():
            text = (self.source_folder / template).read_text() if template else ""
            replace_file(self.build_folder / header, configure_file(text, self.values))

    def _write_compile_commands(self) -> None:
        flags = self.compile_flags()
        entries = [
            {
                "directory": str(self.source_folder),
                "file": str(source),
                "arguments": ["cc" if source.suffix == ".c" else "c++", *flags, "-c", str(source)],
            }
            for source in self.source_files()
        ]
        replace_file(self.build_folder / "compile_commands.json", json.dumps(entries, indent=1))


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
