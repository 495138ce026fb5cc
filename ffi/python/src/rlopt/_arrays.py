"""Checks the values that a caller gives for an input. A refusal is a ValueError that says why."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

REAL_TYPES = (int, float, np.bool_, np.integer, np.floating)


def convert(values: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """The values in an input's type. They may be rounded to a float, but not changed otherwise."""
    try:
        given = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the values are not an array: {error}") from error
    if given.dtype == dtype:
        return given
    # Objects come from a table with columns of several types, or are integers beyond 64 bits.
    if given.dtype == object and all(isinstance(item, REAL_TYPES) for item in given.flat):
        try:
            given = given.astype(np.float64)
        except OverflowError:
            raise ValueError(f"an integer is out of range for {dtype}") from None
    if given.dtype.kind not in "biuf":
        raise ValueError(f"the values must be real numbers, but have the type {given.dtype}")

    if dtype.kind == "f":
        with np.errstate(over="ignore", under="ignore"):
            converted = given.astype(dtype)
        refuse(given, np.isinf(converted) & np.isfinite(given), f"is out of range for {dtype}")
        return converted

    limits = np.iinfo(dtype)
    if given.dtype.kind == "f":
        # The largest int64 is not a float64, but the power of two after it is.
        given = given.astype(np.promote_types(given.dtype, np.float64))
        refuse(given, given != np.trunc(given), f"is not an integer, as {dtype} requires")
        outside = (given < float(limits.min)) | (given >= float(limits.max + 1))
        refuse(given, outside, f"is out of range for {dtype}")
    elif given.dtype.kind != "b":
        refuse(given, (given < limits.min) | (given > limits.max), f"is out of range for {dtype}")
    # The original is converted, because `given` has rounded any large integers among floats.
    try:
        return np.asarray(values, dtype=dtype)
    except OverflowError:
        raise ValueError(f"an integer is out of range for {dtype}") from None


def refuse(values: Array, is_bad: Array, reason: str) -> None:
    """Raises an error that shows the first bad value, if there is one."""
    if is_bad.any():
        index = np.argwhere(is_bad)[0].tolist()
        place = f" at {index}" if index else ""
        raise ValueError(f"the value {values[tuple(index)]}{place} {reason}")


def fits(given: Shape, expected: Shape) -> bool:
    """Whether an array is flat and of the right size, or differs only in axes of length one.

    Other arrays of the right size are refused, because they are likely to be transposed.
    """
    lengths = [length for length in given if length != 1]
    return lengths in ([length for length in expected if length != 1], [math.prod(expected)])
