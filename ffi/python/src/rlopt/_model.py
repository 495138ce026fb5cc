"""Loads and runs a model."""

import itertools
import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _capi
from ._arrays import Array, convert, fits
from ._capi import library

# The runtime is fastest when the model and the scratch memory start on a cache line.
ALIGNMENT = 64

Inputs = Mapping[str, ArrayLike] | ArrayLike


class Error(Exception):
    """A model cannot be loaded or run. The message names the file and the cause."""

    __module__ = "rlopt"


@dataclass(frozen=True)
class Tensor:
    """Describes an input or an output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Loaded:
    """The C library's model, with the bytes that it points into.

    Each call holds a reference to this while it works, so closing needs no lock: the bytes are
    freed when the last call has returned.
    """

    handle: _capi.rlopt_model
    contents: Array


def aligned_bytes(size: int) -> Array:
    memory = np.zeros(size + ALIGNMENT, dtype=np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def views(scratch: Array, offsets: Mapping[Tensor, int]) -> list[Array]:
    """An array for each tensor, over its place in the scratch memory."""
    return [np.ndarray(t.shape, t.dtype, scratch.data, offset) for t, offset in offsets.items()]


class Model:
    """A .rlopt model. Any number of threads may use one at once."""

    __module__ = "rlopt"

    def __init__(self, source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> None:
        """Loads a file or its bytes. They are copied, so they may change afterwards."""
        if isinstance(source, bytes | bytearray | memoryview):
            self._name = "<bytes>"
            data = bytes(source)
        else:
            self._name = os.fspath(source)
            data = self._read_file()
        contents = aligned_bytes(len(data))
        contents[:] = np.frombuffer(data, dtype=np.uint8)
        handle = _capi.rlopt_model()
        self._check(library.rlopt_model_load(handle, contents.ctypes.data, contents.size))
        self._inputs = self._list_tensors(handle, library.rlopt_model_input_at)
        self._outputs = self._list_tensors(handle, library.rlopt_model_output_at)
        self._loaded: Loaded | None = Loaded(handle, contents)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The inputs, in the model's order."""
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The outputs, in the model's order."""
        return tuple(self._outputs)

    @property
    def isa(self) -> str:
        """The name of the kernel set in use, such as "avx2"."""
        loaded = self._hold()
        name: bytes = library.rlopt_model_isa(loaded.handle)
        return name.decode()

    def metadata(self, key: str) -> str | None:
        """The model's metadata for a key, such as "precision", or None if it has none."""
        loaded = self._hold()
        # C would read such a key only up to the NUL, and might find another.
        if "\0" in key:
            return None
        value: bytes | None = library.rlopt_model_metadata(loaded.handle, key.encode())
        return None if value is None else value.decode(errors="replace")

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Runs the model once, and returns a new array for each output.

        `inputs` maps each input's name to its values. If the model has one input, it may be just
        the values.
        """
        loaded = self._hold()
        arrays = self._convert(inputs)
        for tensor, array in arrays.items():
            if not fits(array.shape, tensor.shape):
                is_rows = fits(array.shape[1:], tensor.shape)
                raise self._error(
                    f"the input '{tensor.name}' has the shape {tensor.shape}, but was given "
                    f"{array.shape}{': use run_rows for many rows' if is_rows else ''}"
                )
        results = self._run(loaded, arrays, rows=1)
        return {name: result[0, ...] for name, result in results.items()}

    def run_rows(self, inputs: Inputs) -> dict[str, Array]:
        """As `run`, but each input and output has an extra first axis, with a row for each run."""
        loaded = self._hold()
        arrays = self._convert(inputs)
        for tensor, array in arrays.items():
            if array.ndim == 0 or not fits(array.shape[1:], tensor.shape):
                raise self._error(
                    f"the input '{tensor.name}' needs rows of the shape {tensor.shape} along a "
                    f"first axis, but was given {array.shape}"
                )
        counts = {tensor.name: len(array) for tensor, array in arrays.items()}
        if len(set(counts.values())) != 1:
            raise self._error(f"the inputs must have one number of rows, but have {counts}")
        return self._run(loaded, arrays, rows=max(counts.values()))

    def close(self) -> None:
        """Frees the model's memory. Runs that have begun finish, and later ones are errors."""
        self._loaded = None

    def __enter__(self) -> Self:
        self._hold()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        # The handle holds addresses, so a copy or another process must load the bytes again.
        return type(self), (self._hold().contents.tobytes(),), {"_name": self._name}

    def __repr__(self) -> str:
        return f"<rlopt.Model {self._name}{'' if self._loaded else ', closed'}>"

    def _error(self, cause: str) -> Error:
        return Error(f"{self._name}: {cause}")

    def _check(self, status: int) -> None:
        if status != _capi.RLOPT_OK:
            raise self._error(library.rlopt_status_message(status).decode())

    def _hold(self) -> Loaded:
        """The loaded model, which the caller must keep in a variable while it calls into C."""
        loaded = self._loaded
        if loaded is None:
            raise self._error("the model is closed")
        return loaded

    def _read_file(self) -> bytes:
        """Reads the file. Mapping it would crash the process if it were then written into."""
        path = Path(self._name)
        try:
            # A pipe or a device might never end.
            if not stat.S_ISREG(path.stat().st_mode):
                raise self._error("not a regular file")
            return path.read_bytes()
        except OSError as error:
            raise self._error(error.strerror or str(error)) from error

    def _list_tensors(
        self, handle: _capi.rlopt_model, tensor_at: Callable[..., int]
    ) -> dict[Tensor, int]:
        """The inputs or the outputs, each with its offset in the scratch memory."""
        offsets = {}
        found = _capi.rlopt_tensor()
        for index in itertools.count():
            status = tensor_at(handle, index, found)
            if status == _capi.RLOPT_ERROR_NOT_FOUND:
                break
            self._check(status)
            name = found.name.decode(errors="replace")
            shape = tuple(found.shape[: found.rank])
            offsets[Tensor(name, _capi.DTYPES[found.type], shape)] = found.offset
        return offsets

    def _convert(self, inputs: Inputs) -> dict[Tensor, Array]:
        """Matches the caller's values to the inputs, and gives them the inputs' types."""
        names = [tensor.name for tensor in self._inputs]
        if not isinstance(inputs, Mapping):
            if len(names) != 1:
                raise self._error(f"the model needs a mapping with the inputs {names}")
            inputs = {names[0]: inputs}
        known = set(names)
        if unknown := [name for name in inputs if name not in known]:
            raise self._error(f"unknown inputs {unknown}: the model has {names}")
        if missing := [name for name in names if name not in inputs]:
            raise self._error(f"missing inputs {missing}")

        arrays = {}
        for tensor in self._inputs:
            try:
                arrays[tensor] = convert(inputs[tensor.name], tensor.dtype)
            except ValueError as error:
                raise self._error(f"the input '{tensor.name}': {error}") from None
        return arrays

    def _run(self, loaded: Loaded, arrays: dict[Tensor, Array], rows: int) -> dict[str, Array]:
        """Runs checked inputs, in scratch memory that no other call shares."""
        scratch = aligned_bytes(library.rlopt_model_scratch_size(loaded.handle))
        address = scratch.ctypes.data
        sources = [arrays[tensor].reshape((rows, *tensor.shape)) for tensor in self._inputs]
        results = {t.name: np.empty((rows, *t.shape), t.dtype) for t in self._outputs}
        copies_in = list(zip(sources, views(scratch, self._inputs), strict=True))
        copies_out = list(zip(results.values(), views(scratch, self._outputs), strict=True))
        for row in range(rows):
            for source, view in copies_in:
                view[...] = source[row]
            self._check(library.rlopt_model_run(loaded.handle, address, scratch.size))
            for result, view in copies_out:
                result[row] = view
        return results
