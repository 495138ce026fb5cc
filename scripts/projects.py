#!/usr/bin/env python3
"""Fetches projects from projects.toml, and gives each a build folder with compile_commands.json.

Usage: projects.py FOLDER NAME...

The build folder of each is FOLDER/build/NAME, in which `source` leads to the project. Sources come
through cargo, are checked against their pinned hash, and are unpacked under FOLDER/sources.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Project:
    crate: str
    sha256: str
    root: str = ""
    sources: list[str] = field(default_factory=list)
    flags: str = ""
    exclude: list[str] = field(default_factory=list)
    at_most: int = sys.maxsize
    configure: dict[str, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)


def fetch(project: Project, sources: Path) -> Path:
    """Returns the unpacked crate."""
    name = project.crate.replace("@", "-")
    if (sources / name).is_dir():
        return sources / name
    print(f"Fetching {project.crate} into {sources}", file=sys.stderr)
    sources.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=sources) as work:
        # Unlike `cargo fetch`, this downloads the one crate without its dependencies.
        command = ["cargo", "info", "--quiet", project.crate.split("+")[0]]
        if subprocess.run(command, cwd=work, stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(f"error: cargo could not download {project.crate}")
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        for archive in cargo_home.glob(f"registry/cache/*/{name}.crate"):
            if hashlib.sha256(archive.read_bytes()).hexdigest() == project.sha256:
                with tarfile.open(archive) as tar:
                    tar.extractall(work)
                return (Path(work) / name).rename(sources / name)
    sys.exit(f"error: no download of {project.crate} has the hash that projects.toml pins")


def configure(template: str, values: dict[str, str]) -> str:
    """As much of CMake's configure_file as these projects need."""

    def define(match: re.Match[str]) -> str:
        boolean, name, rest = match.groups()
        if boolean:
            return f"#define {name} {int(name in values)}"
        return f"#define {name}{rest}" if name in values else ""

    text = re.sub(r"#cmakedefine(01)? (\w+)(.*)", define, template)
    return re.sub(r"@(\w+)@", lambda match: values.get(match[1], ""), text)


def source_files(project: Project, root: Path) -> list[Path]:
    found = sorted({path for pattern in project.sources for path in root.glob(pattern)})
    kept = [path for path in found if not any(path.match(glob) for glob in project.exclude)]
    count = min(project.at_most, len(kept))
    return [kept[i * len(kept) // count].relative_to(root) for i in range(count)]


def write_build_folder(project: Project, root: Path, build: Path) -> None:
    build.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (build / "source").symlink_to(root)
    if not project.sources:
        return
    for header, template in project.configure.items():
        text = (root / template).read_text() if template else ""
        (build / header).parent.mkdir(parents=True, exist_ok=True)
        (build / header).write_text(configure(text, project.values))
    flags = ["-Oz", "-w", f"-I{build}", *shlex.split(project.flags)]
    # Without root, set-up unpacks the other target's headers into the cache folder.
    unpacked = Path(os.environ.get("RLOPT_CACHE", ""), "debian")
    if "--target=aarch64-linux-gnu" in flags and (unpacked / "usr/aarch64-linux-gnu").is_dir():
        flags.append(f"--sysroot={unpacked}")
    commands = [
        {
            "directory": str(root),
            "file": str(source),
            "arguments": ["cc" if source.suffix == ".c" else "c++", *flags, "-c", str(source)],
        }
        for source in source_files(project, root)
    ]
    partial = build / "compile_commands.json.partial"
    partial.write_text(json.dumps(commands, indent=1))
    partial.replace(build / "compile_commands.json")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    manifest = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    for name in sys.argv[2:]:
        if name not in manifest:
            sys.exit(f"error: no project '{name}'; projects.toml has {', '.join(manifest)}")
        settings = dict(manifest[name])
        if base := manifest.get(settings.pop("like", None)):
            flags = " ".join(one.get("flags", "") for one in (base, settings))
            settings = base | settings | {"flags": flags}
        project = Project(**settings)
        root = fetch(project, folder / "sources") / project.root
        write_build_folder(project, root, folder / "build" / name)


if __name__ == "__main__":
    main()
