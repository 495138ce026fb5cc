"""Checks the wheel that scripts/test-python.sh built and installed, on which all tests run."""

import platform
import tomllib
from importlib import metadata
from pathlib import Path

import rlopt

CHECKOUT = Path(__file__).resolve().parents[3]


def test_the_tests_run_on_the_installed_wheel():
    assert Path(rlopt.__file__) == metadata.distribution("rlopt").locate_file("rlopt/__init__.py")


def test_it_is_for_one_platform_and_any_python():
    lines = metadata.distribution("rlopt").read_text("WHEEL").splitlines()
    assert f"Tag: py3-none-linux_{platform.machine()}" in lines
    assert "Root-Is-Purelib: false" in lines


def test_it_holds_the_library_the_types_and_the_licence():
    names = {file.name for file in metadata.files("rlopt")}
    assert {"librlopt_runtime.so.1", "py.typed", "LICENSE"} <= names


def test_its_version_is_that_of_the_workspace():
    workspace = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["workspace"]
    assert metadata.version("rlopt") == rlopt.__version__ == workspace["package"]["version"]
