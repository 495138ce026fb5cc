"""Builds a program's release without rlopt, which is kept for later runs, and with it."""

import hashlib
import shlex
from dataclasses import dataclass
from pathlib import Path

from . import cargo, commands, data
from .executables import Executable, check_same_output
from .modes import Flags, Mode
from .programs import Program
from .projects import replace_file

PLAIN_BUILDS = data.PROJECTS_FOLDER / "plain"


@dataclass
class Release:
    """A program as it is shipped in one mode. The level is clang's; Rust always has `z`."""

    program: Program
    mode: Mode
    level: str = "Oz"

    def __str__(self) -> str:
        return f"{self.program.title} ({self.mode.value})"

    def prepare(self) -> None:
        """Fetches the sources and builds the plugin, so that no build has to wait for those."""
        self.program.fetch()
        if self.program.is_rust:
            cargo.prepare_plugin()
        else:
            commands.output("rlopt", "plugin")

    def plain(self, rebuild: bool = False) -> Executable:
        """Returns the build without rlopt, which is made again only if its inputs have changed."""
        folder = PLAIN_BUILDS / f"{self.program.name}.{self.mode.key}.{self._fingerprint()}"
        file, seconds = folder / "program", folder / "build-seconds"
        if seconds.exists() and not rebuild:
            return self.program.executable(file, float(seconds.read_text()))
        folder.mkdir(parents=True, exist_ok=True)
        seconds.unlink(missing_ok=True)
        if self.program.is_rust:
            executable = self._build_with_cargo(file, {})
        else:
            executable = self._build_with_clang(file, Flags())
        replace_file(seconds, str(executable.build_seconds))
        return executable

    def with_policy(self, output: Path, policy: Path | str) -> Executable:
        """Builds with a model file, or with the shipped policy of the problem of that name.

        An empty name stands for all shipped policies for size, which are all that Rust can have.
        """
        model = policy.resolve() if isinstance(policy, Path) else None
        if self.program.is_rust:
            variables = {"RLOPT_MODEL": str(model)} if model else {}
            return self._build_with_cargo(output, variables | {"RUSTC_WRAPPER": "rlopt"})
        options = ["--model", model] if model else ["--problem", policy] if policy else []
        return self._build_with_clang(output, rlopt_flags(self.mode, *options))

    def with_pack(self, output: Path, pack: Path) -> Executable:
        """Builds with tuned decisions."""
        if self.program.is_rust:
            variables = {"RUSTC_WRAPPER": "rlopt", "RLOPT_TUNED": str(pack.resolve())}
            return self._build_with_cargo(output, variables)
        return self._build_with_clang(output, rlopt_flags(self.mode, "--tuned", pack))

    def size_ratio(self, plain: Executable, changed: Executable) -> float:
        """Compares the images of two builds, and fails unless their workloads print the same."""
        check_same_output(str(self), plain.run(), changed.run())
        return changed.size() / plain.size()

    def _build_with_clang(self, output: Path, flags: Flags) -> Executable:
        return self.program.build(output, self.mode.release_flags(self.level) + flags)

    def _build_with_cargo(self, output: Path, variables: dict[str, str]) -> Executable:
        variables = cargo.release_variables(self.mode) | variables
        return self.program.executable(output, cargo.build(self.program.fetch(), output, variables))

    def _fingerprint(self) -> str:
        """Hashes the compiler's version, the flags, and the sources."""
        project = self.program.fetch()
        inputs: list[object] = [project, commands.output(data.CLANG, "--version")]
        if self.program.is_rust:
            inputs += [commands.output("rustc", "--version"), cargo.release_variables(self.mode)]
        else:
            flags = self.mode.release_flags(self.level)
            link = self.program.link_command(Path(), flags.link)
            inputs += [project.compile_flags(), flags.compile, link]
            # The project's own files are pinned by its hash, and the checkout's are not.
            files = [source for source in self.program.sources() if source.is_absolute()]
            files += sorted(data.WORKLOADS.glob("*.h"))
            inputs += [file.read_bytes() for file in files]
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def rlopt_flags(mode: Mode, *options: str | Path) -> Flags:
    """Returns the flags that `rlopt flags` gives a build in this mode when it gets these options."""
    flags = Flags(compile=shlex.split(commands.output("rlopt", "flags", *options)))
    if mode is not Mode.SEPARATE:
        flags.link = shlex.split(commands.output("rlopt", "flags", *options, "--link"))
    return flags


def flags_of_policy(mode: Mode, problem: str, model: str) -> Flags:
    """Returns the flags for a model, or for the problem's shipped policy if the model is empty."""
    return rlopt_flags(mode, *(["--model", model] if model else ["--problem", problem]))
