"""Checks the ctypes declarations against rlopt.h."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
from rlopt import _capi

HEADER = re.sub("//.*", "", (Path(__file__).parents[2] / "include/rlopt.h").read_text())
CONSTANTS = {name: int(value) for name, value in re.findall(r"#define (\w+) (\d+)", HEADER)}
ALIASES = {name: meaning for meaning, name in re.findall(r"typedef (\w+) (\w+);", HEADER)}


def parse(declaration):
    """The name and the ctypes type in a declaration such as `const uint32_t *shape`."""
    declaration = re.sub(r"\b(const|struct) ", "", declaration).strip()
    base, star, name, length = re.fullmatch(r"(\w+) (\*?)(\w+)(?:\[(\d+)\])?", declaration).groups()
    base = ALIASES.get(base, base)
    if star and base in ("char", "void"):
        return name, getattr(ctypes, f"c_{base}_p")
    if base.startswith("rlopt_"):
        ctype = getattr(_capi, base)
    else:
        ctype = ctypes.c_size_t if base == "size_t" else getattr(ctypes, f"c_{base[:-2]}")
    if star:
        ctype = ctypes.POINTER(ctype)
    return name, ctype * int(length) if length else ctype


@pytest.mark.parametrize("name", _capi.FUNCTIONS)
def test_function(name):
    head, parameters = re.search(rf"^(.*\b{name})\(([^)]*)\);", HEADER, re.MULTILINE).groups()
    parameters = [] if parameters == "void" else parameters.split(",")
    function = getattr(_capi.library, name)
    assert function.restype == parse(head)[1]
    assert list(function.argtypes) == [parse(parameter)[1] for parameter in parameters]


def test_every_function_that_is_called_is_declared():
    sources = "".join(path.read_text() for path in Path(_capi.__file__).parent.glob("*.py"))
    assert set(re.findall(r"library\.(rlopt_\w+)", sources)) == set(_capi.FUNCTIONS)


@pytest.mark.parametrize("struct", [_capi.rlopt_model, _capi.rlopt_tensor])
def test_struct(struct):
    fields = re.search(rf"struct {struct.__name__} {{([^}}]*);\s*}}", HEADER).group(1)
    assert list(struct._fields_) == [parse(field) for field in fields.split(";")]


def test_statuses():
    declared = {name: value for name, value in vars(_capi).items() if name.startswith("RLOPT_")}
    assert declared and declared.items() <= CONSTANTS.items()


def test_every_element_type_is_known():
    types = re.findall(r"#define RLOPT_TYPE_([A-Z])(\d+) (\d+)", HEADER)
    assert len(types) == HEADER.count("#define RLOPT_TYPE_") > 0
    for kind, bits, code in types:
        assert _capi.DTYPES[int(code)] == np.dtype(f"{kind.lower()}{int(bits) // 8}")
