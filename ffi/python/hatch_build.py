"""Puts the C library into the wheel.

The library is built from the checkout, unless the variable RLOPT_LIBRARY names one that is built.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARY = "librlopt_runtime.so.1"


def build_library(folder: Path) -> Path:
    """Builds the library in a folder, by the same steps as toolchain/build.rs and ffi/Makefile."""
    missing = [tool for tool in ("cargo", "make", "objcopy") if shutil.which(tool) is None]
    if missing:
        sys.exit(f"error: building rlopt's C library needs {' and '.join(missing)} on the PATH")
    cargo = ["cargo", "rustc", "--locked", "--profile=runtime", "--package=rlopt-ffi"]
    cargo += ["--features=freestanding", "--crate-type=staticlib", f"--target-dir={folder}/target"]
    cargo += ["--", f"--emit=obj={folder}/rlopt_runtime.rust.o"]
    subprocess.run(cargo, cwd=CHECKOUT, check=True)
    make = ["make", "--silent", f"--file={CHECKOUT}/ffi/Makefile", "librlopt_runtime.so"]
    subprocess.run(make, cwd=folder, check=True)
    return folder / LIBRARY


class LibraryHook(BuildHookInterface):
    """Hatchling calls `initialize` before it packs the wheel, and `finalize` afterwards."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("error: rlopt's wheel can be built only on Linux")
        if version == "editable":
            sys.exit("error: an editable install would lack the C library: leave out -e")
        self.work = tempfile.TemporaryDirectory(prefix="rlopt-wheel-")
        prebuilt = os.environ.get("RLOPT_LIBRARY")
        library = Path(prebuilt) if prebuilt else build_library(Path(self.work.name))
        if not (library.is_absolute() and library.is_file()):
            sys.exit(f"error: RLOPT_LIBRARY must be the absolute path of a file, not {library}")

        # The library is loaded with ctypes, so one wheel serves every version of Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["force_include"][str(library)] = f"rlopt/{LIBRARY}"
        build_data["extra_metadata"][str(CHECKOUT / "LICENSE")] = "LICENSE"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
