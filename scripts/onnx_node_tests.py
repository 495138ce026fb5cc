"""Runs ONNX's own node tests through `rlopt convert --precision f32` and `rlopt run`.

rlopt may refuse a case, but it may never answer one wrongly. It needs weights, shapes and axes to
be constants, which the cases pass as inputs, so a refused case is tried again with every input but
the first turned into an initializer. `make onnx-conformance` runs this with pinned packages.
"""

import argparse
import collections
import copy
import enum
import json
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from fixtures.record import TYPES, Array
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

WORKERS = 2
TIME_LIMIT_SECONDS = 30
# The status with which rlopt reports an error. A panic or a signal gives another.
ERROR_STATUS = 1


class Outcome(enum.Enum):
    PASSED = "passed as it is"
    PASSED_WITH_CONSTANTS = "passed with constant parameters"
    REFUSED = "refused"
    WRONG = "WRONG"


@dataclass
class Result:
    name: str
    outcome: Outcome
    reason: str = ""


class Refused(Exception):
    """rlopt ended with an error message."""


class Wrong(Exception):
    """rlopt gave a wrong answer, crashed or hung."""


def call(rlopt: Path, folder: str, *arguments: str, stdin: str = "") -> str:
    """Runs one of rlopt's commands in a folder, and returns what it printed."""
    try:
        process = subprocess.run(
            [rlopt, *arguments],
            cwd=folder,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Wrong(f"`{arguments[0]}` ran for more than {TIME_LIMIT_SECONDS} s") from None
    message = " ".join(process.stderr.split())
    if "panicked at" in message or process.returncode not in (0, ERROR_STATUS):
        raise Wrong(f"`{arguments[0]}` crashed with status {process.returncode}: {message}")
    if process.returncode == ERROR_STATUS:
        raise Refused(message)
    return process.stdout


def as_tensor(value: object) -> Array | None:
    """One of a case's values as an array, or None if it is a sequence or an absent optional."""
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "OSU":
        return array
    texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
    return np.array(texts, dtype=object).reshape(array.shape)


def named_tensors(ports: Any, values: Any) -> dict[str, Array | None]:
    return {port.name: as_tensor(value) for port, value in zip(ports, values, strict=True)}


def encode(array: Array, strings: list[str]) -> list[Any]:
    """The elements of an input, as `rlopt run` takes them."""
    if array.dtype == object:
        return [strings.index(text) if text in strings else -1 for text in array.flat]
    return list(array.ravel().tolist())


def decode(values: list[Any], dtype: np.dtype[Any], strings: list[str]) -> Array:
    """The elements of an output, from what `rlopt run` printed."""
    if dtype.kind == "O":
        texts = dict(enumerate(strings))
        return np.array([texts.get(index, index) for index in values], dtype=object)
    if dtype.kind == "f":
        return np.array([float(value) for value in values], dtype=dtype)
    # Integers are not narrowed to the expected type, so that a boolean of 2 counts as wrong.
    return np.array(values, dtype=np.int64)


def check_port(port: dict[str, Any], expected: Array | None) -> Array:
    """Checks the type and the shape of a converted model's input or output."""
    name = port["name"]
    if expected is None:
        raise Wrong(f"'{name}' should not be a tensor")
    if port["type"] != TYPES.get(expected.dtype.name):
        raise Wrong(f"'{name}' has the type {port['type']}, but should have {expected.dtype}")
    if port["shape"] != list(expected.shape):
        raise Wrong(f"'{name}' has the shape {port['shape']}, but should have {[*expected.shape]}")
    return expected


def check_elements(case: TestCase, name: str, actual: Array, expected: Array) -> None:
    if actual.size != expected.size:
        raise Wrong(f"'{name}' has {actual.size} elements, but should have {expected.size}")
    actual = actual.reshape(expected.shape)
    if expected.dtype.kind == "f":
        agrees = np.isclose(actual, expected, rtol=case.rtol, atol=case.atol, equal_nan=True)
    else:
        agrees = actual == expected
    differences = np.argwhere(np.logical_not(agrees))
    if len(differences) > 0:
        first = tuple(differences[0].tolist())
        raise Wrong(
            f"'{name}'{list(first)} is {actual[first]!s}, but should be {expected[first]!s}"
            f" ({len(differences)} of {expected.size} elements differ)"
        )


def attempt(rlopt: Path, case: TestCase, model: onnx.ModelProto) -> None:
    """Converts and runs one form of a case's model, and raises unless its answer is right."""
    [(input_values, output_values)] = case.data_sets
    inputs = named_tensors(case.model.graph.input, input_values)
    outputs = named_tensors(case.model.graph.output, output_values)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.onnx").write_bytes(model.SerializeToString())
        call(rlopt, folder, "convert", "case.onnx", "--precision", "f32", "-o", "case.rlopt")
        description = json.loads(call(rlopt, folder, "inspect", "--json", "case.rlopt"))
        strings = json.loads(description["metadata"].get("strings", "[]"))
        row = {
            port["name"]: encode(check_port(port, inputs.get(port["name"])), strings)
            for port in description["inputs"]
        }
        answer = json.loads(call(rlopt, folder, "run", "case.rlopt", stdin=json.dumps(row)))

    if list(answer) != list(outputs):
        raise Wrong(f"the outputs are {list(answer)}, but should be {list(outputs)}")
    for port in description["outputs"]:
        name = port["name"]
        expected = check_port(port, outputs[name])
        check_elements(case, name, decode(answer[name], expected.dtype, strings), expected)


def with_constant_parameters(case: TestCase) -> onnx.ModelProto | None:
    """The case's model with initializers for the tensors after its first input, if it has any."""
    [(values, _)] = case.data_sets
    model = copy.deepcopy(case.model)
    for port, value in zip(case.model.graph.input[1:], values[1:], strict=True):
        tensor = as_tensor(value)
        if tensor is not None and port.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(tensor, port.name))
            model.graph.input.remove(port)
    return model if len(model.graph.input) < len(case.model.graph.input) else None


def run_case(rlopt: Path, case: TestCase) -> Result:
    form = ""
    try:
        try:
            attempt(rlopt, case, case.model)
            return Result(case.name, Outcome.PASSED)
        except Refused:
            model = with_constant_parameters(case)
            if model is None:
                raise
        form = "with constant parameters, "
        attempt(rlopt, case, model)
        return Result(case.name, Outcome.PASSED_WITH_CONSTANTS)
    except Refused as error:
        return Result(case.name, Outcome.REFUSED, str(error))
    except Wrong as error:
        return Result(case.name, Outcome.WRONG, f"{form}{error}")


def print_refusals(results: list[Result]) -> None:
    """Prints the refused cases, grouped by their messages without quoted names and numbers."""
    groups = collections.defaultdict(list)
    for result in results:
        if result.outcome is Outcome.REFUSED:
            message = re.sub(r"""(?<!\w)'[^']*'|"[^"]*"|\b\d+\b""", "_", result.reason)
            groups[message].append(result)
    for message, group in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        print(f"{len(group):5} {message if len(group) > 1 else group[0].reason}")
        names = [result.name for result in group]
        print("      " + ", ".join(names[:3] + ["..."] * (len(names) > 3)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rlopt", type=Path, help="the rlopt command to test")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for case names")
    parser.add_argument("--refusals", action="store_true", help="list the refusals by message")
    arguments = parser.parse_args()
    rlopt = arguments.rlopt.resolve()
    if not rlopt.is_file():
        parser.error(f"{rlopt} is not a file")

    # Some cases overflow or divide by zero on purpose while they compute their answers.
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if re.search(arguments.filter, case.name)]
    if not cases:
        parser.error(f"no case's name matches '{arguments.filter}'")
    cases.sort(key=lambda case: case.name)
    with ThreadPoolExecutor(WORKERS) as pool:
        results = list(pool.map(lambda case: run_case(rlopt, case), cases))

    if arguments.refusals:
        print_refusals(results)
    for result in results:
        if result.outcome is Outcome.WRONG:
            print(f"WRONG {result.name}: {result.reason}")
    counts = collections.Counter(result.outcome for result in results)
    for outcome in Outcome:
        print(f"{counts[outcome]:5} {outcome.value}")
    print(f"{len(results):5} cases of ONNX {onnx.__version__}")
    return 1 if counts[Outcome.WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
