"""The part of rlopt.h that this package uses. tests/test_header.py checks it against the header."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

RLOPT_OK = 0
RLOPT_ERROR_NOT_FOUND = 12

# NumPy's type for each RLOPT_TYPE_ code.
DTYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype(np.float32),
    2: np.dtype(np.float64),
    3: np.dtype(np.int32),
    4: np.dtype(np.int64),
    5: np.dtype(np.uint8),
    6: np.dtype(np.int8),
}


class rlopt_model(ctypes.Structure):
    _fields_ = (("opaque", c_uint64 * 32),)


class rlopt_tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_uint32),
        ("shape", POINTER(c_uint32)),
        ("elements", c_size_t),
        ("offset", c_size_t),
    )


# The type of each function's result, and those of its parameters.
FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "rlopt_version": (c_char_p, []),
    "rlopt_status_message": (c_char_p, [c_int32]),
    "rlopt_model_load": (c_int32, [POINTER(rlopt_model), c_void_p, c_size_t]),
    "rlopt_model_scratch_size": (c_size_t, [POINTER(rlopt_model)]),
    "rlopt_model_run": (c_int32, [POINTER(rlopt_model), c_void_p, c_size_t]),
    "rlopt_model_metadata": (c_char_p, [POINTER(rlopt_model), c_char_p]),
    "rlopt_model_isa": (c_char_p, [POINTER(rlopt_model)]),
    "rlopt_model_input_at": (c_int32, [POINTER(rlopt_model), c_size_t, POINTER(rlopt_tensor)]),
    "rlopt_model_output_at": (c_int32, [POINTER(rlopt_model), c_size_t, POINTER(rlopt_tensor)]),
}


def load_library() -> ctypes.CDLL:
    """Loads the library that the wheel holds, and declares its functions."""
    try:
        library = ctypes.CDLL(str(Path(__file__).with_name("librlopt_runtime.so.1")))
    except OSError as error:
        raise ImportError(f"rlopt cannot load its C library: {error}") from error
    for name, (result, parameters) in FUNCTIONS.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = parameters
    return library


library = load_library()
