"""The machines that programs are built for, and how their programs are run on this host."""

from pathlib import Path

from . import data
from .commands import HarnessError


class Machine:
    """This host. A subclass says what differs on another machine."""

    title = "x86-64"

    def compile_flags(self) -> list[str]:
        return []

    def link_flags(self) -> list[str]:
        """Returns the flags that follow the objects, which include the system's libraries."""
        return ["-pthread", "-lm"]

    def start_files(self) -> list[Path]:
        """Returns the sources that every program needs besides its own."""
        return []

    def emulator(self) -> list[str]:
        """Returns the words that come before a program's command."""
        return []


class CrossLinux(Machine):
    """Linux on another processor, with Debian's libraries for cross-compiling."""

    def __init__(self, title: str, triple: str, *flags: str) -> None:
        self.title, self.triple, self.flags = title, triple, flags
        self.libraries = f"usr/{triple}"

    def compile_flags(self) -> list[str]:
        sysroot = data.root_with(self.libraries)
        return [f"--target={self.triple}", f"--sysroot={sysroot}", *self.flags]

    def link_flags(self) -> list[str]:
        return [*self.compile_flags(), *super().link_flags()]

    def emulator(self) -> list[str]:
        processor = self.triple.partition("-")[0]
        return [f"qemu-{processor}", "-L", str(data.root_with(self.libraries) / self.libraries)]


class CortexM4(Machine):
    """Firmware without an operating system, which is linked with Debian's newlib."""

    title = "Cortex-M4"
    TARGET = ("--target=thumbv7em-none-eabi", "-mcpu=cortex-m4", "-mfloat-abi=soft")
    VARIANT = "thumb/v7e-m/nofp"

    def compile_flags(self) -> list[str]:
        cxx = self._find("usr/include/newlib/c++/*")
        folders = [cxx, cxx / "arm-none-eabi" / self.VARIANT, self._find("usr/include/newlib")]
        includes = [f"-isystem{folder}" for folder in folders]
        return [*self.TARGET, "-nostdlibinc", "-fshort-enums", *includes]

    def link_flags(self) -> list[str]:
        newlib = self._find(f"usr/lib/arm-none-eabi/newlib/{self.VARIANT}")
        libgcc = self._find(f"usr/lib/gcc/arm-none-eabi/*/{self.VARIANT}")
        libraries = [f"-L{newlib}", f"-L{libgcc}", "-lc_nano", "-lm", "-lnosys", "-lgcc"]
        return [*self.TARGET, "-nostdlib", "-static", *libraries]

    def start_files(self) -> list[Path]:
        return [data.WORKLOADS / "cortex_m_start.c"]

    def emulator(self) -> list[str]:
        # User-mode qemu needs an application core, which runs the same instructions.
        return ["qemu-arm", "-cpu", "cortex-a15"]

    @staticmethod
    def _find(pattern: str) -> Path:
        """Finds a folder of a Debian package, which may be installed or unpacked."""
        for found in data.root_with(pattern.split("*")[0]).glob(pattern):
            return found
        raise HarnessError(f"there is no /{pattern}: `scripts/setup.sh firmware` installs it")


MACHINES = {
    "host": Machine(),
    "aarch64": CrossLinux("AArch64", "aarch64-linux-gnu"),
    "riscv64": CrossLinux("RISC-V", "riscv64-linux-gnu"),
    "thumb": CrossLinux(
        "Thumb-2", "arm-linux-gnueabihf", "-march=armv7-a", "-mthumb", "-fno-pic", "-static"
    ),
    "cortex-m4": CortexM4(),
}
