"""Writes the models that benches/models.sh times: trees, recurrent and convolutional networks.

Usage: python benches/zoo.py FOLDER

NAME.onnx has inputs of f32 and of fixed shapes. NAME.rows holds rows of little-endian f32, each with
all inputs one after another. For trees, NAME.so is the same model compiled by TL2cgen, behind
benches/c/predict_row.c. An empty file named `complete` is written last.
"""

import ctypes
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxmltools
import onnxruntime
import skl2onnx
import tl2cgen
import treelite
from lightgbm import LGBMClassifier, LGBMModel, LGBMRegressor
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static
from sklearn.base import is_classifier
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from xgboost import XGBClassifier, XGBModel, XGBRegressor

Array = NDArray[Any]

SHIM = Path(__file__).resolve().parent / "c/predict_row.c"
TRAINING_ROWS, TREE_ROWS, NETWORK_ROWS = 10_000, 1_024, 8
FEATURES = 32
# The features that the categorical model treats as categories, and how many each has.
CATEGORIES = {0: 4, 1: 8, 2: 12, 3: 24, 4: 50, 5: 100}
MOST_WEIGHTS = 100_000


def trained_trees() -> Iterator[tuple[str, Any, Array]]:
    """Each estimator with its features, of which the last TREE_ROWS are held out."""
    rng = np.random.default_rng(0)
    rows = TRAINING_ROWS + TREE_ROWS
    x = rng.normal(size=(rows, FEATURES)).astype(np.float32)
    # Some features matter much more than others, as in real tables.
    importance = 0.9 ** np.arange(FEATURES)[:, None]
    hidden = np.tanh(x @ (rng.normal(size=(FEATURES, 16)) * importance) / 2)
    scores = hidden @ rng.normal(size=(16, 5)) + rng.normal(size=(rows, 5)) / 2
    scores += x[:, 6:11] * x[:, 11:16] + np.sin(2 * x[:, 16:21])
    value, two, five = scores[:, 0], (scores[:, 0] > 0).astype(int), scores.argmax(1)

    gaps = np.where(rng.random(x.shape) < 0.1, np.float32(np.nan), x)
    coded = x.copy()
    for feature, count in CATEGORIES.items():
        # A category is a range of the feature, and its number says nothing about which range.
        ranks = x[:, feature].argsort().argsort() * count // rows
        coded[:, feature] = rng.permutation(count)[ranks]

    seeded: dict[str, Any] = {"random_state": 0, "n_jobs": 1}
    quiet = seeded | {"verbose": -1}
    cases = [
        ("xgboost", XGBRegressor(**seeded), x, value),
        ("xgboost-large", XGBClassifier(n_estimators=500, max_depth=8, **seeded), gaps, two),
        ("lightgbm", LGBMRegressor(**quiet), x, value),
        ("lightgbm-categorical", LGBMRegressor(**quiet), coded, value),
        ("lightgbm-multiclass", LGBMClassifier(**quiet), x, five),
        ("gradient-boosting", GradientBoostingRegressor(random_state=0), x, value),
        ("random-forest", RandomForestClassifier(**seeded), x, two),
    ]
    for name, estimator, features, y in cases:
        options = {"categorical_feature": list(CATEGORIES)} if features is coded else {}
        estimator.fit(features[:TRAINING_ROWS], y[:TRAINING_ROWS], **options)
        yield f"trees-{name}", estimator, features


def convert_trees(name: str, estimator: Any) -> tuple[onnx.ModelProto, treelite.Model]:
    ports = [("x", FloatTensorType([1, FEATURES]))]
    if isinstance(estimator, XGBModel):
        model = onnxmltools.convert_xgboost(estimator, name, ports)
        return model, treelite.frontend.from_xgboost(estimator.get_booster())
    if isinstance(estimator, LGBMModel):
        model = onnxmltools.convert_lightgbm(estimator, name, ports, zipmap=False)
        return model, treelite.frontend.from_lightgbm(estimator.booster_)
    options = {"zipmap": False} if is_classifier(estimator) else None
    ports = [("x", skl2onnx.common.data_types.FloatTensorType([1, FEATURES]))]
    model = skl2onnx.convert_sklearn(estimator, name, ports, options=options)
    return model, treelite.sklearn.import_model(estimator)


def compile_trees(trees: treelite.Model, classifier: bool, training: Array, library: Path) -> None:
    outputs = int(trees.get_header_accessor().get_field("num_class").max())
    result = "float" if trees.output_type == "float32" else "double"
    defines = [f"-DFEATURES={FEATURES}", f"-DOUTPUTS={outputs}", f"-DRESULT={result}"]
    if classifier and outputs == 1:
        defines.append("-DBINARY")
    with tempfile.TemporaryDirectory() as folder:
        counts = f"{folder}/branches.json"
        matrix = tl2cgen.DMatrix(training.astype(trees.input_type))
        tl2cgen.annotate_branch(trees, matrix, counts, nthread=1)
        options: dict[str, Any] = {"annotate_in": counts}
        # In one function, a forest of this size would take GCC far too long to compile.
        nodes = sum(
            int(trees.get_tree_accessor(tree).get_field("num_nodes")[0])
            for tree in range(trees.num_tree)
        )
        if nodes > 40_000:
            options["parallel_comp"] = nodes // 5_000
        tl2cgen.generate_c_code(trees, folder, options)
        sources = [SHIM, *sorted(Path(folder).glob("*.c"))]
        # Without -Bsymbolic, the shim would call `predict` through the table of dynamic symbols.
        flags = ["-O3", "-std=c99", "-fPIC", "-shared", "-Wl,-Bsymbolic", f"-I{folder}", *defines]
        subprocess.run(["nice", "gcc", *flags, *sources, "-lm", "-o", library], check=True)


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def check_library(path: Path, rows: Array) -> None:
    """Timings compare only if the library and the ONNX file are the same model."""
    predict_row = ctypes.CDLL(str(path.with_suffix(".so"))).predict_row
    predict_row.argtypes, predict_row.restype = [ctypes.c_void_p], ctypes.c_float
    session = open_session(path)
    found = [predict_row(row.ctypes.data) for row in rows]
    expected = [session.run(None, {"x": row[None]})[-1].flat[0] for row in rows]
    np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=path.stem)


def write_trees(folder: Path) -> None:
    for name, estimator, features in trained_trees():
        path = folder / f"{name}.onnx"
        training, held_out = features[:TRAINING_ROWS], features[TRAINING_ROWS:]
        model, trees = convert_trees(name, estimator)
        onnx.save(model, path)
        held_out.astype("<f4").tofile(path.with_suffix(".rows"))
        compile_trees(trees, is_classifier(estimator), training, path.with_suffix(".so"))
        check_library(path, held_out)
        print(f"{name}: {trees.num_tree} trees", file=sys.stderr)


class Network:
    """A graph with seeded weights, whose methods add a layer and return the name of its result."""

    def __init__(self, **inputs: Sequence[int]) -> None:
        ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()]
        self.graph = helper.make_graph([], "network", ports, [])
        self.rng = np.random.default_rng(0)

    def constant(self, value: Array) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def weights(self, variance: float, *shape: int) -> str:
        return self.constant(self.rng.normal(0, variance**0.5, shape).astype(np.float32))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        matrix, bias = self.weights(1 / inputs, outputs, inputs), self.weights(0.01, outputs)
        return self.node("Gemm", self.node("Flatten", x), matrix, bias, transB=1)

    def conv(self, x: str, inputs: int, outputs: int, *kernel: int, **attributes: Any) -> str:
        shape = (inputs // attributes.get("group", 1), *kernel)
        filters, bias = (
            self.weights(2 / math.prod(shape), outputs, *shape),
            self.weights(0.01, outputs),
        )
        return self.node("Conv", x, filters, bias, kernel_shape=kernel, **attributes)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def max_pool(self, x: str, *window: int) -> str:
        return self.node("MaxPool", x, kernel_shape=window, strides=window)

    def recurrent(self, kind: str, x: str, inputs: int, hidden: int, *state: str) -> list[str]:
        """Returns the name of the whole sequence, followed by those of the last state."""
        gates, results = (4 * hidden, 3) if kind == "LSTM" else (3 * hidden, 2)
        shapes = ((gates, inputs), (gates, hidden), (2 * gates,))
        args = [x, *(self.weights(1 / hidden, 1, *shape) for shape in shapes)]
        if state:
            args += ["", *state]
        names = [f"{kind}{len(self.graph.node)}_{result}" for result in range(results)]
        # This is the GRU of PyTorch and of Keras.
        form = {"linear_before_reset": 1} if kind == "GRU" else {}
        self.graph.node.append(helper.make_node(kind, args, names, hidden_size=hidden, **form))
        return names

    def model(self, *outputs: str) -> onnx.ModelProto:
        # ONNX Runtime does not compute a result that has no name.
        used = {*outputs, *(name for node in self.graph.node for name in node.input)}
        for node in self.graph.node:
            node.output[:] = [name if name in used else "" for name in node.output]
        for name in outputs:
            self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        opsets = [helper.make_opsetid("", 17)]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=9)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def recurrent_step(kind: str) -> onnx.ModelProto:
    state = {name: (1, 1, 64) for name in ("hc" if kind == "LSTM" else "h")}
    net = Network(x=(1, 1, 32), **state)
    _, *last = net.recurrent(kind, "x", 32, 64, *state)
    return net.model(net.dense(last[0], 64, 8), *last)


def recurrent_sequence(kind: str, hidden: int, layers: int = 1, batch: int = 1) -> onnx.ModelProto:
    net = Network(x=(32, batch, 32))
    sequence, last, *_ = net.recurrent(kind, "x", 32, hidden)
    for _layer in range(layers - 1):
        steps = net.node("Squeeze", sequence, net.constant(np.array([1], np.int64)))
        sequence, last, *_ = net.recurrent(kind, steps, hidden, hidden)
    return net.model(net.dense(last, batch * hidden, 8))


def time_series() -> onnx.ModelProto:
    net = Network(x=(1, 16, 128))
    h = net.max_pool(net.relu(net.conv("x", 16, 32, 5, pads=[2, 2])), 2)
    h = net.max_pool(net.relu(net.conv(h, 32, 64, 5, pads=[2, 2])), 2)
    h = net.relu(net.conv(h, 64, 64, 3, pads=[1, 1]))
    return net.model(net.node("Softmax", net.dense(net.node("GlobalAveragePool", h), 64, 6)))


def lenet() -> onnx.ModelProto:
    net = Network(x=(1, 1, 28, 28))
    h = net.max_pool(net.relu(net.conv("x", 1, 6, 5, 5, pads=[2] * 4)), 2, 2)
    h = net.max_pool(net.relu(net.conv(h, 6, 16, 5, 5)), 2, 2)
    h = net.relu(net.dense(net.relu(net.dense(h, 400, 120)), 120, 84))
    return net.model(net.node("Softmax", net.dense(h, 84, 10)))


def ds_cnn() -> onnx.ModelProto:
    """The shape of MLPerf Tiny's keyword spotter, with its normalizations folded away."""
    net = Network(x=(1, 1, 49, 10))
    h = net.relu(net.conv("x", 1, 64, 10, 4, strides=[2, 2], pads=[4, 1, 5, 1]))
    for _ in range(4):
        h = net.relu(net.conv(h, 64, 64, 3, 3, pads=[1] * 4, group=64))
        h = net.relu(net.conv(h, 64, 64, 1, 1))
    return net.model(net.node("Softmax", net.dense(net.node("GlobalAveragePool", h), 64, 12)))


def resnet8() -> onnx.ModelProto:
    """The shape of MLPerf Tiny's image classifier, with its normalizations folded away."""
    net = Network(x=(1, 3, 32, 32))
    h = net.relu(net.conv("x", 3, 16, 3, 3, pads=[1] * 4))
    for inputs, outputs in ((16, 16), (16, 32), (32, 64)):
        if inputs == outputs:
            inner, shortcut = net.conv(h, inputs, outputs, 3, 3, pads=[1] * 4), h
        else:
            inner = net.conv(h, inputs, outputs, 3, 3, strides=[2, 2], pads=[0, 0, 1, 1])
            shortcut = net.conv(h, inputs, outputs, 1, 1, strides=[2, 2])
        inner = net.conv(net.relu(inner), outputs, outputs, 3, 3, pads=[1] * 4)
        h = net.relu(net.node("Add", inner, shortcut))
    return net.model(net.node("Softmax", net.dense(net.node("GlobalAveragePool", h), 64, 10)))


def mobile() -> onnx.ModelProto:
    """Inverted bottlenecks with SiLU and squeeze-and-excitation, where activations cost the most."""
    net = Network(x=(1, 3, 64, 64))

    def silu(x: str) -> str:
        return net.node("Mul", x, net.node("Sigmoid", x))

    h = silu(net.conv("x", 3, 16, 3, 3, strides=[2, 2], pads=[1] * 4))
    for inputs, wide, outputs, stride in ((16, 48, 24, 2), (24, 72, 24, 1), (24, 96, 40, 2)):
        h = silu(net.conv(h, inputs, wide, 1, 1))
        h = silu(net.conv(h, wide, wide, 3, 3, strides=[stride] * 2, pads=[1] * 4, group=wide))
        squeezed = net.relu(net.conv(net.node("GlobalAveragePool", h), wide, wide // 4, 1, 1))
        gate = net.node("HardSigmoid", net.conv(squeezed, wide // 4, wide, 1, 1))
        h = net.conv(net.node("Mul", h, gate), wide, outputs, 1, 1)
    return net.model(net.dense(net.node("GlobalAveragePool", h), 40, 10))


def random_feeds(model: onnx.ModelProto, rows: int, seed: int) -> list[dict[str, Array]]:
    rng = np.random.default_rng(seed)
    shapes = {
        p.name: [d.dim_value for d in p.type.tensor_type.shape.dim] for p in model.graph.input
    }
    return [{n: rng.normal(size=s).astype("<f4") for n, s in shapes.items()} for _ in range(rows)]


class Calibration(CalibrationDataReader):
    def __init__(self, model: onnx.ModelProto) -> None:
        self.feeds = iter(random_feeds(model, 32, seed=2))

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def write_networks(folder: Path) -> None:
    models = {
        "recurrent-lstm-step": recurrent_step("LSTM"),
        "recurrent-gru-step": recurrent_step("GRU"),
        "recurrent-lstm-sequence": recurrent_sequence("LSTM", 64),
        "recurrent-gru-sequence": recurrent_sequence("GRU", 64),
        "recurrent-lstm-two-layers": recurrent_sequence("LSTM", 64, layers=2),
        "recurrent-lstm-wide": recurrent_sequence("LSTM", 128),
        "recurrent-lstm-batch": recurrent_sequence("LSTM", 96, batch=16),
        "conv-mobile": mobile(),
        "conv-time-series": time_series(),
        "conv-lenet": lenet(),
        "conv-ds-cnn": ds_cnn(),
        "conv-resnet8": resnet8(),
    }
    for name, model in models.items():
        weights = sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
        assert weights < MOST_WEIGHTS, f"{name} has {weights} weights"
        paths = [folder / f"{name}.onnx"]
        onnx.save(model, paths[0])
        if name in ("conv-ds-cnn", "conv-resnet8"):
            paths.append(folder / f"{name}-int8.onnx")
            reader = Calibration(model)
            quantize_static(*paths, reader, quant_format=QuantFormat.QDQ, per_channel=True)
        feeds = random_feeds(model, NETWORK_ROWS, seed=1)
        rows = b"".join(value.tobytes() for feed in feeds for value in feed.values())
        for path in paths:
            path.with_suffix(".rows").write_bytes(rows)
            assert np.isfinite(open_session(path).run(None, feeds[0])[0]).all(), path.stem
        print(f"{name}: {weights} weights", file=sys.stderr)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "complete").unlink(missing_ok=True)
    write_networks(folder)
    write_trees(folder)
    (folder / "complete").touch()


if __name__ == "__main__":
    main()
