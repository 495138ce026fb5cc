"""Converts models, and compares them on seeded random inputs with their own runtimes.

Usage: compare_runtimes.py RLOPT MODEL...

An ONNX file is compared with ONNX Runtime, and a TFLite file or an MLGO policy's folder with LiteRT.
Where an ONNX file samples its actions, the tensors that go into the sampling are compared instead.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
TYPES = {
    "f32": "float32",
    "f64": "float64",
    "i32": "int32",
    "i64": "int64",
    "i8": "int8",
    "u8": "uint8",
}
# A model gets as many rows as this many values make, within the two bounds.
VALUES, FEWEST_ROWS, MOST_ROWS = 2_000_000, 50, 20_000


def convert(rlopt: str, model: Path, converted: Path) -> None:
    command = [rlopt, "convert", str(model), "--precision", "f32", "-o", str(converted)]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if hints := re.findall(r"(?:--outputs|before them:) (\S+)$", result.stderr, re.MULTILINE):
        outputs = ",".join(dict.fromkeys(",".join(hints).split(",")))
        result = subprocess.run(
            [*command, "--outputs", outputs], check=False, capture_output=True, text=True
        )
    if result.returncode != 0:
        raise ValueError(result.stderr.strip())


def onnx_runtime(path: Path, outputs: list[str]) -> Callable[[Arrays], Arrays]:
    model = onnx.load(path)
    own = {port.name for port in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=it) for it in outputs if it not in own)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda row: dict(zip(outputs, session.run(outputs, row), strict=True))


def litert(path: Path, outputs: list[str]) -> Callable[[Arrays], Arrays]:
    """Ports are matched by their order, except for the features of an MLGO policy."""
    interpreter = Interpreter(str(path / "model.tflite" if path.is_dir() else path))
    interpreter.allocate_tensors()
    inputs = {port["name"]: port["index"] for port in interpreter.get_input_details()}

    def run(row: Arrays) -> Arrays:
        indices = [inputs[f"action_{name}:0"] for name in row] if path.is_dir() else inputs.values()
        for index, value in zip(indices, row.values(), strict=True):
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        results = [interpreter.get_tensor(it["index"]) for it in interpreter.get_output_details()]
        return dict(zip(outputs, results, strict=False))

    return run


def sample(rng: np.random.Generator, port: dict[str, Any]) -> NDArray[Any]:
    dtype, shape = np.dtype(TYPES[port["type"]]), port["shape"]
    if "mask" in port["name"]:
        values = np.ones(shape)
    elif dtype.kind == "f":
        values = rng.normal(size=shape)
    elif dtype.itemsize == 1:
        # Inputs of differing contrast reach more of a classifier's classes than plain noise does.
        low, high = sorted(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size=2))
        values = rng.integers(low, high + 1, size=shape).astype(float)
    else:
        values = np.floor(2000 ** (rng.random(size=shape) ** 2)) - 1
    return np.asarray(values).astype(dtype)


def compare(rlopt: str, model: Path, converted: Path) -> str:
    convert(rlopt, model, converted)
    ports = json.loads(subprocess.check_output([rlopt, "inspect", "--json", str(converted)]))
    size = sum(int(np.prod(port["shape"])) for port in ports["inputs"])
    count, rng = (
        int(np.clip(VALUES // max(size, 1), FEWEST_ROWS, MOST_ROWS)),
        np.random.default_rng(0),
    )
    rows = [{port["name"]: sample(rng, port) for port in ports["inputs"]} for _ in range(count)]
    lines = "\n".join(json.dumps({name: it.tolist() for name, it in row.items()}) for row in rows)
    printed = subprocess.check_output([rlopt, "run", str(converted)], input=lines, text=True)
    ours = [json.loads(line) for line in printed.splitlines()]

    names = [port["name"] for port in ports["outputs"]]
    theirs = list(map((onnx_runtime if model.suffix == ".onnx" else litert)(model, names), rows))
    error, infinite, steps, unequal, integers = 0.0, 0, 0.0, 0, 0
    for name, first in theirs[0].items():
        expected = np.array([row[name].ravel() for row in theirs], np.float64)
        found = np.array([row[name] for row in ours], np.float64)
        finite = np.isfinite(expected) & np.isfinite(found)
        infinite += int(np.count_nonzero((found != expected) & ~finite))
        difference = np.abs(found[finite] - expected[finite])
        if first.dtype.kind == "f":
            error = max(error, difference.max() / max(np.abs(expected[finite]).max(), 1e-30))
        else:
            steps = max(steps, difference.max())
            unequal += int(np.count_nonzero(difference))
            integers += difference.size
    return (
        f"{count} rows; floats within {error:.1e} of the largest, but for {infinite} that are not "
        f"finite; {unequal} of {integers} integers differ, by at most {steps:.0f}"
    )


def main() -> None:
    rlopt, *models = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        for model in map(Path, models):
            try:
                print(f"{model.name}: {compare(rlopt, model, Path(folder, 'model.rlopt'))}")
            except ValueError as refusal:
                print(f"{model.name}: {refusal}")


if __name__ == "__main__":
    main()
