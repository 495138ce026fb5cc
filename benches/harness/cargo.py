"""Builds projects in Rust for size."""

import shutil
import tempfile
from pathlib import Path

from . import commands, data
from .modes import RELEASE_LINK, Mode
from .projects import Project

LTO = {Mode.SEPARATE: "off", Mode.THIN: "thin", Mode.FULL: "fat"}


def release_variables(mode: Mode) -> dict[str, str]:
    """Returns the environment in which cargo builds a release without rlopt."""
    flags = [f"-Clinker={data.CLANG}", "-Clink-arg=-fuse-ld=lld", f"-Clink-arg={RELEASE_LINK}"]
    return {
        "RUSTC_WRAPPER": "",
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags),
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "z",
        "CARGO_PROFILE_RELEASE_LTO": LTO[mode],
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "1",
        "CARGO_PROFILE_RELEASE_PANIC": "abort",
    }


def build(project: Project, output: Path, variables: dict[str, str]) -> float:
    """Builds the program that has the project's name from nothing, and returns the CPU time."""
    commands.prepare("cargo", "fetch", "--quiet", "--locked", *_manifest(project))
    with tempfile.TemporaryDirectory() as target:
        started = commands.cpu_seconds()
        _build(project, Path(target), variables)
        shutil.copy(Path(target, "release", project.name), output)
        return commands.cpu_seconds() - started


def prepare_plugin() -> None:
    """Has rlopt build its plugin for rustc, unless it has one."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "empty.rs").touch()
        options = ["-Copt-level=z", "--crate-type=lib", "empty.rs"]
        commands.prepare("rlopt", "wrap", "rustc", *options, folder=Path(work))


def capture(project: Project) -> None:
    """Builds a project while `rlopt` keeps its modules in the build folder."""
    variables = {
        "RUSTC_WRAPPER": "rlopt",
        "RLOPT_CAPTURE": str(project.build_folder),
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "z",
        "CARGO_PROFILE_RELEASE_LTO": "false",
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": str(project.codegen_units),
    }
    _build(project, project.build_folder / "target", variables)


def capture_release(project: Project, mode: Mode, folder: Path) -> None:
    """Builds a release while `rlopt` captures it in `folder`, which also gets cargo's files."""
    variables = {"RUSTC_WRAPPER": "rlopt", "RLOPT_CAPTURE": str(folder)}
    _build(project, folder / "target", release_variables(mode) | variables)


def _build(project: Project, target: Path, variables: dict[str, str]) -> None:
    options = ["--quiet", "--locked", "--release", "--target-dir", str(target)]
    commands.prepare("cargo", "build", *options, *_manifest(project), variables=variables)


def _manifest(project: Project) -> list[str]:
    return ["--manifest-path", str(project.build_folder / "source/Cargo.toml")]
