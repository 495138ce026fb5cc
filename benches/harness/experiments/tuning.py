"""What tuning does to the releases of whole programs."""

import re
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import cargo, commands, tables
from ..commands import HarnessError
from ..modes import MODE_KEYS, Mode
from ..programs import Program
from ..projects import Project
from ..releases import Release


@dataclass
class Tuning:
    """Tunes the `programs`, or else those of a `part` for the `machines`, in each mode.

    Each search starts from an empty library, and from the shipped policy unless there is a `model`.
    The experiment fails unless every real build with a pack has the size that `tune` promised.
    """

    part: str
    machines: list[str]
    budget: str
    jobs: int
    programs: list[str] = field(default_factory=list)
    modes: Sequence[str] = MODE_KEYS
    model: str = ""

    def run(self) -> None:
        programs = [Program.named(name) for name in self.programs]
        programs = programs or [
            it
            for it in Program.of_part(self.part)
            if not it.is_rust and Project.named(it.project).target in self.machines
        ]
        modes = [Mode.named(key) for key in self.modes]
        ratios: dict[tuple[str, Mode], list[float]] = {}
        wrong_promises = []
        figures = ["`-Oz`, bytes", "promised, bytes", "built, bytes", "change"]
        tables.header(["program", "mode"], figures)
        for release in (Release(program, mode) for program in programs for mode in modes):
            with tempfile.TemporaryDirectory() as work:
                pack = Path(work, "tuned.pack")
                promised = self.tune(release, Path(work), pack)
                plain, tuned = release.plain(), release.with_pack(Path(work, "program"), pack)
                ratio, built = release.size_ratio(plain, tuned), tuned.size()
            sizes = [f"{size:,}" for size in (plain.size(), promised, built)]
            tables.row(release.program.title, release.mode.value, *sizes, tables.change(ratio))
            ratios.setdefault((release.program.language, release.mode), []).append(ratio)
            if built != promised:
                wrong_promises.append(str(release))
        for (language, mode), own in ratios.items():
            tables.row(f"mean of {language}", mode.value, "", "", "", tables.mean_change(own))
        if wrong_promises:
            raise HarnessError(f"tune promised another size for {', '.join(wrong_promises)}")

    def tune(self, release: Release, work: Path, pack: Path) -> int:
        """Goes from the build to a pack, and returns the size that `tune` promises."""
        program, corpus, library = release.program, work / "corpus", work / "library"
        if program.is_rust:
            build = work / "capture"
            cargo.capture_release(program.fetch(), release.mode, build)
            options = []
        else:
            build = program.write_compile_commands(release.mode)
            link = shlex.join(program.link_command(build, release.mode.release_flags().link))
            options = ["--link", link, "--link-dir", str(build)]
        commands.prepare("rlopt", "corpus", "extract", build, "-o", corpus)

        options += ["--budget", self.budget, "--jobs", str(self.jobs)]
        options += ["--model", self.model] if self.model else []
        summary = commands.output("rlopt", "tune", corpus, "--library", library, *options)
        commands.prepare("rlopt", "library", "pack", "--library", library, "-o", pack)
        promise = re.search(r"^ *(\d+) .* tuned$", summary, re.MULTILINE)
        if not promise:
            raise HarnessError(f"`rlopt tune` printed no tuned size: {summary!r}")
        return int(promise[1])
