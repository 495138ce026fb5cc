"""Builds the whole programs of programs.toml."""

import os
import shlex
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from . import commands, data
from .commands import HarnessError
from .executables import Executable
from .modes import Flags, Mode
from .projects import CLANG, Compilers, Project, object_files

# An entry point lies outside its project, so it needs a path to the project's headers.
PROJECT_HEADERS = "-I."


@dataclass
class Program:
    """An entry of programs.toml, which explains the fields."""

    name: str
    title: str
    part: str
    language: str
    project: str = ""
    main: str = ""
    link: str = ""
    shared: bool = False
    arguments: list[str] = field(default_factory=list)
    input: str = ""
    copies: int = 1

    @classmethod
    def named(cls, name: str) -> Self:
        table = {"name": name, "project": name} | data.entry(data.PROGRAMS, name)
        return data.construct(cls, table, data.PROGRAMS)

    @classmethod
    def of_part(cls, part: str) -> list[Self]:
        found = [it for it in map(cls.named, data.read(data.PROGRAMS)) if it.part == part]
        if not found:
            raise HarnessError(f"{data.PROGRAMS} has no part '{part}'")
        return found

    @classmethod
    def select(cls, names: list[str], part: str) -> list[Self]:
        """Returns the named programs, or those of the part if there are no names."""
        return [cls.named(name) for name in names] or cls.of_part(part)

    @property
    def is_rust(self) -> bool:
        return self.language == "Rust"

    @property
    def group(self) -> str:
        """Its language and its machine, by which tables take means."""
        return f"{self.language}, {Project.named(self.project).machine.title}"

    def fetch(self) -> Project:
        project = Project.named(self.project)
        project.fetch()
        return project

    def sources(self) -> list[Path]:
        """Returns the files to compile, for a compiler that runs in the project's source folder."""
        project = Project.named(self.project)
        main = [data.CHECKOUT / self.main] if self.main and not self.shared else []
        return [*project.source_files(), *main, *project.machine.start_files()]

    def build(self, output: Path, flags: Flags, compilers: Compilers = CLANG) -> Executable:
        """Compiles a program in C or C++, and links it."""
        self.fetch()
        output, started = output.resolve(), commands.cpu_seconds()
        with tempfile.TemporaryDirectory() as work:
            self.compile(Path(work), flags.compile, compilers)
            self.link_objects(Path(work), flags.link, output)
        return self.executable(output, commands.cpu_seconds() - started)

    def compile(self, folder: Path, flags: list[str], compilers: Compilers = CLANG) -> None:
        """Compiles its sources into a folder, on all cores."""
        if self.is_rust:
            raise HarnessError(f"{self.title} is built by cargo, and takes no flags of clang")
        project, sources = Project.named(self.project), self.sources()
        folder.mkdir(exist_ok=True)

        def compile_file(source: Path, object_file: Path) -> None:
            command = project.compile_command(
                source, object_file, [PROJECT_HEADERS, *flags], compilers
            )
            commands.prepare(*command, folder=project.source_folder)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compile_file, sources, object_files(folder, sources)))

    def link_objects(self, folder: Path, flags: list[str], output: Path) -> None:
        commands.prepare(*self.link_command(folder, flags), "-o", output)

    def link_command(self, folder: Path, flags: list[str]) -> list[str]:
        """Returns the command that links the objects in a folder, without its output."""
        driver = data.CLANG_CXX if self.language == "C++" else data.CLANG
        objects = map(str, object_files(folder, self.sources()))
        own = [*(["-shared"] if self.shared else []), *shlex.split(self.link)]
        system = Project.named(self.project).machine.link_flags()
        return [driver, "-fuse-ld=lld", *flags, *objects, *own, *system]

    def write_compile_commands(self, mode: Mode) -> Path:
        """Writes the build folder of a release for `corpus extract`, and returns it."""
        project = self.fetch()
        folder = project.build_folder / mode.key
        flags = [PROJECT_HEADERS, *mode.release_flags().compile]
        project.write_compile_commands(folder, self.sources(), flags)
        return folder

    def executable(self, file: Path, build_seconds: float) -> Executable:
        """Gives a file that was linked its workload."""
        project = Project.named(self.project)
        folders = {"checkout": data.CHECKOUT, "source": project.source_folder}
        program = self._build_caller(project, file) if self.shared else file
        arguments = [argument.format_map(folders) for argument in self.arguments]
        text = Path(self.input.format_map(folders)).read_bytes() if self.input else b""
        command = [*project.machine.emulator(), str(program), *arguments]
        return Executable(file, command, text * self.copies, build_seconds)

    def _build_caller(self, project: Project, library: Path) -> Path:
        """Builds the entry point against a shared library."""
        caller = library.with_name(f"{library.name}-caller")
        compiler = [data.CLANG_CXX, *project.compile_flags(), "-fuse-ld=lld"]
        main = data.CHECKOUT / self.main
        commands.prepare(*compiler, main, library, "-o", caller, folder=project.source_folder)
        return caller
