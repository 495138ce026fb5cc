"""The three ways in which a program is built for release, and their flags."""

from dataclasses import dataclass, field
from enum import Enum

from .commands import HarnessError


@dataclass
class Flags:
    """What one build adds to a project's own flags, when it compiles and when it links."""

    compile: list[str] = field(default_factory=list)
    link: list[str] = field(default_factory=list)

    def __add__(self, other: "Flags") -> "Flags":
        return Flags(self.compile + other.compile, self.link + other.link)


# A release link drops what nothing refers to, and keeps one copy of equal functions.
RELEASE_LINK = "-Wl,--gc-sections,--icf=all"


class Mode(Enum):
    """How much the linker optimizes. A value is the mode's name in tables."""

    SEPARATE = "separate"
    THIN = "ThinLTO"
    FULL = "full LTO"

    @classmethod
    def named(cls, key: str) -> "Mode":
        modes = {mode.key: mode for mode in cls}
        if key not in modes:
            raise HarnessError(f"there is no mode '{key}'; there are {', '.join(modes)}")
        return modes[key]

    @property
    def key(self) -> str:
        """Its name in options and in the names of files."""
        return self.name.lower()

    def release_flags(self, level: str = "Oz") -> Flags:
        """Returns clang's flags for a release at an optimization level."""
        lto = {Mode.SEPARATE: [], Mode.THIN: ["-flto=thin"], Mode.FULL: ["-flto"]}[self]
        both = [f"-{level}", "-ffunction-sections", "-fdata-sections", *lto]
        return Flags(both, [*both, RELEASE_LINK])


MODE_KEYS = tuple(mode.key for mode in Mode)
