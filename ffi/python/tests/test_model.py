"""Runs the fixtures of every format version, and compares with the rlopt command."""

import copy
import json
import os
import pickle
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rlopt

FIXTURES = Path(__file__).resolve().parents[3] / "tests/fixtures"
MODELS = sorted(FIXTURES.glob("model-v*/*.rlopt"))
MANY_INPUTS = FIXTURES / "model-v1/f32.rlopt"
ONE_INPUT = FIXTURES / "model-v2/one-row-fma.rlopt"
ROWS = 6

each_model = pytest.mark.parametrize("path", MODELS, ids=lambda p: f"{p.parent.name}/{p.stem}")


def command(*arguments, stdin=""):
    # The command obeys RLOPT_ISA, but the library does not.
    env = {name: value for name, value in os.environ.items() if name != "RLOPT_ISA"}
    program = Path(os.environ["RLOPT_BIN"], "rlopt")
    return subprocess.check_output([program, *arguments], input=stdin, text=True, env=env)


def random_rows(model, count=ROWS):
    rng = np.random.default_rng(0)
    rows = {}
    for tensor in model.inputs:
        shape = (count, *tensor.shape)
        values = rng.normal(size=shape) if tensor.dtype.kind == "f" else rng.integers(0, 4, shape)
        rows[tensor.name] = values.astype(tensor.dtype)
    return rows


def row_of(rows, index=0):
    return {name: array[index, ...] for name, array in rows.items()}


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, array in actual.items():
        assert isinstance(array, np.ndarray)
        np.testing.assert_array_equal(array, expected[name], strict=True)


def in_single_precision(arrays):
    """Rounds arrays of float64, of which `rlopt run` prints only the digits of a float32."""
    return {
        name: array.astype(np.float32).astype(np.float64) if array.dtype == np.float64 else array
        for name, array in arrays.items()
    }


def fails(file, cause):
    return pytest.raises(rlopt.Error, match=f"^{re.escape(str(file))}: .*{re.escape(cause)}")


@each_model
def test_description_is_that_of_rlopt_inspect(path):
    def describe(tensor):
        code = f"{tensor.dtype.kind}{tensor.dtype.itemsize * 8}"
        return tensor.name, code, list(tensor.shape)

    model = rlopt.Model(path)
    expected = json.loads(command("inspect", "--json", path))
    for tensors, ports in (model.inputs, expected["inputs"]), (model.outputs, expected["outputs"]):
        assert list(map(describe, tensors)) == [(p["name"], p["type"], p["shape"]) for p in ports]
    assert model.isa == expected["isa"]
    assert {key: model.metadata(key) for key in expected["metadata"]} == expected["metadata"]
    assert model.metadata("absent") is None
    assert model.metadata("precision\0more") is None


@each_model
def test_answers_are_those_of_rlopt_run(path):
    model = rlopt.Model(path)
    rows = random_rows(model)
    lines = [json.dumps(row_of(rows, i), default=np.ndarray.tolist) for i in range(ROWS)]
    printed = command("run", path, stdin="\n".join(lines))
    answers = [json.loads(line) for line in printed.splitlines()]
    expected = {
        t.name: np.array([answer[t.name] for answer in answers], t.dtype).reshape(ROWS, *t.shape)
        for t in model.outputs
    }
    results = model.run_rows(rows)
    assert_same(in_single_precision(results), in_single_precision(expected))
    # All runs come before the comparisons, which shows that no run changes an earlier result.
    for index, result in enumerate([model.run(json.loads(line)) for line in lines]):
        assert_same(result, row_of(results, index))


def test_one_input_needs_no_name():
    model = rlopt.Model(str(ONE_INPUT))
    rows = random_rows(model)
    expected = model.run_rows(rows)
    assert_same(model.run_rows(rows["x"][:, 0]), expected)
    assert_same(model.run(rows["x"][0, 0].tolist()), row_of(expected))


def test_the_layout_in_memory_does_not_matter():
    model = rlopt.Model(MANY_INPUTS)
    rows = random_rows(model)
    by_column = {name: np.asfortranarray(array) for name, array in rows.items()}
    assert_same(model.run_rows(by_column), model.run_rows(rows))


def test_no_rows():
    assert rlopt.Model(ONE_INPUT).run_rows(np.empty((0, 5)))["y"].shape == (0, 1, 3)


def test_bad_inputs():
    model = rlopt.Model(MANY_INPUTS)
    rows = random_rows(model)
    row = row_of(rows)
    for inputs, cause in [
        (row["x"], "needs a mapping with the inputs ['x', 'count',"),
        ({"x": row["x"], "index": row["index"]}, "missing inputs ['count', 'wide', 'mask']"),
        (row | {"y": 1}, "unknown inputs ['y']: the model has ['x',"),
        (row | {"x": row["x"].T}, "'x' has the shape (5, 7), but was given (7, 5)"),
        (row | {"x": 1}, "'x' has the shape (5, 7), but was given ()"),
        (rows, "use run_rows"),
        (row | {"count": [1, 2.5]}, "'count': the value 2.5 at [1] is not an integer"),
        (row | {"mask": [256] * 11}, "'mask': the value 256 at [0] is out of range for uint8"),
    ]:
        with fails(MANY_INPUTS, cause):
            model.run(inputs)
    with fails(MANY_INPUTS, "'x' needs rows of the shape (5, 7)"):
        model.run_rows(row)
    with fails(MANY_INPUTS, "one number of rows, but have {'x': 2, 'count': 6,"):
        model.run_rows(rows | {"x": rows["x"][:2]})


def test_bad_files(tmp_path):
    path = tmp_path / "model.rlopt"
    with fails(path, "No such file"):
        rlopt.Model(path)
    os.mkfifo(tmp_path / "pipe")
    for other in tmp_path, tmp_path / "pipe":
        with fails(other, "not a regular file"):
            rlopt.Model(other)
    good = ONE_INPUT.read_bytes()
    for contents, cause in [
        (b"", "truncated"),
        (good[:-1], "truncated"),
        (b"This is long enough to hold a header, but is only text. " * 4, "not a .rlopt"),
        (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
    ]:
        path.write_bytes(contents)
        with fails(path, cause):
            rlopt.Model(path)
        with fails("<bytes>", cause):
            rlopt.Model(contents)


def test_the_source_may_change_after_loading(tmp_path):
    contents = bytearray(MANY_INPUTS.read_bytes())
    path = tmp_path / "model.rlopt"
    path.write_bytes(contents)
    models = [rlopt.Model(path), rlopt.Model(contents), rlopt.Model(memoryview(contents))]
    path.write_bytes(b"")
    contents[:] = bytes(len(contents))
    original = rlopt.Model(MANY_INPUTS)
    rows = random_rows(original)
    for model in models:
        assert_same(model.run_rows(rows), original.run_rows(rows))


def test_copies_outlive_the_original():
    with rlopt.Model(MANY_INPUTS) as model:
        rows = random_rows(model)
        expected = model.run_rows(rows)
        copies = [copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for other in copies:
        assert repr(other) == f"<rlopt.Model {MANY_INPUTS}>"
        assert_same(other.run_rows(rows), expected)


def test_use_after_close():
    with rlopt.Model(ONE_INPUT) as model:
        rows = random_rows(model)
    for use in [
        lambda: model.run(row_of(rows)),
        lambda: model.run_rows(rows),
        lambda: model.metadata("precision"),
        lambda: model.isa,
    ]:
        with fails(ONE_INPUT, "the model is closed"):
            use()
    model.close()
    assert model.inputs == (rlopt.Tensor("x", np.dtype(np.float32), (1, 5)),)


def test_threads_share_a_model():
    model = rlopt.Model(MANY_INPUTS)
    rows = random_rows(model, 500)
    expected = model.run_rows(rows)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda index: model.run(row_of(rows, index)), range(500))
        for index, result in enumerate(results):
            assert_same(result, row_of(expected, index))


def test_a_run_that_has_begun_survives_close():
    model = rlopt.Model(ONE_INPUT)
    values = random_rows(model)["x"]
    expected = model.run_rows(values)
    meeting = threading.Barrier(2, timeout=30)

    class PausingArray:
        def __array__(self, dtype=None, copy=None):
            meeting.wait()
            meeting.wait()
            return values

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(model.run_rows, PausingArray())
        meeting.wait()
        model.close()
        meeting.wait()
        assert_same(result.result(), expected)
