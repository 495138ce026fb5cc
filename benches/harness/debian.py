"""Downloads Debian's source packages with apt, which keeps its lists in the cache folder."""

import os
from pathlib import Path

from . import commands, data
from .commands import HarnessError

MIRROR_VARIABLE = "RLOPT_DEBIAN_MIRROR"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def download_source(package: str, suite: str, folder: Path) -> None:
    """Puts the upstream tarballs of a source package into a folder. It needs no root."""
    state = data.PROJECTS_FOLDER / "apt" / suite
    sources = state / "sources.list"
    settings = {
        "Dir::Etc::SourceList": sources,
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state,
        # Otherwise root's apt downloads as a user who cannot write to these folders.
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    sources.write_text(f"deb-src [signed-by={KEYRING}] {mirror()} {suite} main\n")
    commands.prepare(*apt, "update")
    options = ["--download-only", "--tar-only", "--only-source"]
    commands.prepare(*apt, "source", *options, package, folder=folder)


def mirror() -> str:
    """Returns the mirror that the variable names, or else the one that this system uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = os.environ.get(MIRROR_VARIABLE, "").split() or commands.output(*query).split()
    if not mirrors:
        raise HarnessError(f"apt knows no Debian mirror: set {MIRROR_VARIABLE} to the URL of one")
    return mirrors[0]
