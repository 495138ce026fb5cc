"""Checks which values and shapes an input takes."""

import re

import numpy as np
import pytest
from rlopt._arrays import convert, fits


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([-128, 127], "int8", [-128, 127]),
        ([-128.0, 127.0], "int8", [-128, 127]),
        ([True, False], "uint8", [1, 0]),
        ([True, False], "int64", [1, 0]),
        ([2**63 - 1, -(2**63)], "int64", [2**63 - 1, -(2**63)]),
        ([2**60 + 1, 1.0], "int64", [2**60 + 1, 1]),
        (np.array([2**60 + 1, True], dtype=object), "int64", [2**60 + 1, 1]),
        (np.array([2**63 - 1], dtype=np.uint64), "int64", [2**63 - 1]),
        (np.array([3], dtype=np.float16), "int64", [3]),
        (np.array([1, 2], dtype=">i4"), "int32", [1, 2]),
        ([0.1, -np.inf, 1e-300], "float32", [float(np.float32(0.1)), -np.inf, 0]),
        ([2**70], "float32", [2.0**70]),
    ],
)
def test_accepted_values(values, dtype, expected):
    converted = convert(values, np.dtype(dtype))
    assert converted.dtype == dtype
    assert converted.tolist() == expected


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        ([[1, 2.5]], "int64", "the value 2.5 at [0, 1] is not an integer"),
        (0.5, "int32", "the value 0.5 is not an integer"),
        ([np.nan], "int64", "nan at [0] is not an integer"),
        ([np.inf], "int64", "inf at [0] is out of range for int64"),
        ([128], "int8", "128 at [0] is out of range for int8"),
        ([-129.0], "int8", "out of range for int8"),
        (np.array([200], dtype=np.uint8), "int8", "out of range for int8"),
        (np.array([-1], dtype=np.int8), "uint8", "out of range for uint8"),
        (np.array([2**31], dtype=np.float32), "int32", "out of range for int32"),
        ([2**63], "int64", "out of range for int64"),
        ([2.0**63], "int64", "out of range for int64"),
        ([-(2**63) - 1], "int64", "out of range for int64"),
        ([2**70], "int64", "out of range for int64"),
        ([10**400], "float64", "out of range for float64"),
        ([1e300], "float32", "1e+300 at [0] is out of range for float32"),
        (["1"], "float32", "must be real numbers"),
        ([1j], "float32", "must be real numbers"),
        ([None], "float32", "must be real numbers"),
        ([[1], [2, 3]], "float32", "not an array"),
    ],
)
def test_refused_values(values, dtype, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        convert(values, np.dtype(dtype))


def test_shapes():
    assert all(fits(shape, (1, 5, 7)) for shape in [(1, 5, 7), (5, 7), (5, 7, 1), (35,), (1, 35)])
    assert not any(fits(shape, (1, 5, 7)) for shape in [(7, 5), (7,), (), (2, 5, 7), (0,)])
    assert fits((), (1, 1)) and fits((1,), ())
