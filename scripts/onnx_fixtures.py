"""Writes the ONNX importer's fixtures: small seeded models, and ONNX Runtime's answers for them.

Usage: python scripts/onnx_fixtures.py [torch] [sklearn] [keras] [operators]

The committed files came from Python 3.11 with:

    torch==2.15.0 onnxscript==0.7.2 scikit-learn==1.9.1 skl2onnx==1.20.0 keras==3.16.0
    tensorflow-cpu==2.22.0 tf2onnx==1.17.0 onnx==1.24.0 onnxruntime==1.32.0 numpy==2.4.6
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(__file__).resolve().parent.parent / "export/tests/fixtures/onnx"
ROWS = 4
TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64", "bool": "u8"}
INT64_MAX = 2**63 - 1

Array = NDArray[Any]


def noise(*shape: int) -> Array:
    """Normal numbers that depend on the shape alone."""
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def sample(rng: np.random.Generator, port: Any) -> Array:
    """A value for one of ONNX Runtime's inputs, with a batch of one."""
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    kind = port.type.removeprefix("tensor(").removesuffix(")")
    if kind in ("float", "double"):
        values = np.round(rng.normal(size=shape) * 96) / 64
        return values.astype(np.float32 if kind == "float" else np.float64)
    return rng.integers(0, 2 if kind == "bool" else 5, size=shape).astype(kind)


def describe(name: str, value: Array) -> dict[str, Any]:
    return {"name": name, "type": TYPES[value.dtype.name], "shape": value.shape}


def flat(value: Array) -> list[float]:
    return [float(f"{float(x):.7g}") for x in value.flat]


def plain(value: Any) -> Array:
    """ZipMap's list of dictionaries as a tensor."""
    if isinstance(value, list):
        return np.array([list(row.values()) for row in value], np.float32)
    return np.asarray(value)


def runnable(path: Path) -> bytes:
    """The model with `1 - Erf` for `Erfc`, which Keras writes and ONNX Runtime does not know."""
    model = onnx.load(path)
    nodes = []
    for node in model.graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        nodes.append(helper.make_node("Constant", [], [one], value_float=1.0))
        nodes.append(helper.make_node("Erf", node.input, [erf]))
        nodes.append(helper.make_node("Sub", [one, erf], node.output))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def save(name: str, model: onnx.ModelProto, external: bool = False) -> None:
    """Writes NAME.onnx and NAME.json, and with `external` the weights to NAME.data."""
    graph = model.graph
    # Exporters record stack traces here, and with them the paths of the exporting machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    path = FOLDER / f"{name}.onnx"
    weights = path.with_suffix(".data")
    weights.unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=weights.name, size_threshold=99)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(runnable(path), options)
    names = [port.name for port in session.get_outputs()]
    rng = np.random.default_rng(0)
    feeds = [{port.name: sample(rng, port) for port in session.get_inputs()} for _ in range(ROWS)]
    answers = [[plain(value) for value in session.run(None, feed)] for feed in feeds]
    record = {
        "inputs": [describe(*port) for port in feeds[0].items()],
        "outputs": [describe(*port) for port in zip(names, answers[0], strict=True)],
        "rows": [[x for value in feed.values() for x in flat(value)] for feed in feeds],
        "answers": [[flat(value) for value in answer] for answer in answers],
    }
    for port, values in zip(names, zip(*answers, strict=True), strict=True):
        if not np.isfinite(values).all():
            raise ValueError(f"{name}: {port} is not finite: {values}")
    text = json.dumps(record, separators=(",", ":"))
    path.with_suffix(".json").write_text(text + "\n")
    print(name, *sorted({node.op_type for node in graph.node}), file=sys.stderr)


def torch_models() -> None:
    import torch
    from torch import nn

    class Residual(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed = nn.Embedding(5, 3)
            self.first = nn.Linear(13, 17)
            self.norm = nn.LayerNorm(17)
            self.inner = nn.Linear(17, 17, bias=False)
            self.policy = nn.Linear(17, 5)
            self.value = nn.Linear(17, 1)

        def forward(self, x: Any, kind: Any, mask: Any) -> tuple[Any, ...]:
            size = torch.log(x.abs() + 1).sqrt().clamp(max=1.0)
            h = self.first(torch.cat([x, size, self.embed(kind)], dim=1))
            h = h + self.inner(nn.functional.gelu(self.norm(h)))
            logits = self.policy(nn.functional.gelu(h, approximate="tanh"))
            masked = logits.masked_fill(~mask, -9.0)
            return logits.log_softmax(-1), masked.argmax(1), self.value(h).squeeze(-1)

    class Attention(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.project = nn.Linear(7, 18)
            self.last = nn.Linear(24, 3)

        def forward(self, x: Any) -> Any:
            heads = self.project(x).view(x.size(0), x.size(1), 2, -1).permute(0, 2, 1, 3)
            q, k, v = heads.chunk(3, dim=-1)
            mixed = (q @ k.transpose(-1, -2) / 3**0.5).softmax(-1) @ v
            first = mixed[:, :, :1].expand(-1, -1, 3, -1)
            pooled = nn.functional.silu(mixed).mean(2).flatten(1)
            return self.last(torch.cat([(mixed - first).flatten(1), pooled], 1))

    torch.manual_seed(0)
    torch.set_num_threads(1)
    mlp = nn.Sequential(
        *(nn.Linear(7, 33), nn.ReLU(), nn.BatchNorm1d(33), nn.Dropout(0.1)),
        *(nn.Linear(33, 9), nn.LeakyReLU(0.1), nn.Linear(9, 15), nn.Tanh()),
        *(nn.Linear(15, 3), nn.Softmax(1)),
    )
    # One batch in training mode moves the running statistics off zero and one.
    mlp(torch.randn(16, 7) * 3)
    mixed = (torch.randn(2, 5), torch.tensor([1, 2]), torch.ones(2, 5, dtype=torch.bool))
    cases = [
        ("mlp", mlp, (torch.randn(2, 7),), ["x"], ["probabilities"]),
        ("residual", Residual(), mixed, ["x", "kind", "mask"], ["policy", "action", "value"]),
        ("attention", Attention(), (torch.randn(2, 3, 7),), ["x"], ["y"]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.onnx"
        for name, module, args, inputs, outputs in cases:
            ports: dict[str, Any] = {"input_names": inputs, "output_names": outputs}
            batch = torch.export.Dim("batch")
            shapes = [{0: batch} for _ in inputs]
            torch.onnx.export(module.eval(), args, path, dynamic_shapes=shapes, **ports)
            save(f"dynamo_{name}", onnx.load(path), external=name == "mlp")
            for opset in (11, 20):
                torch.onnx.export(
                    module,
                    args,
                    path,
                    dynamo=False,
                    opset_version=opset,
                    dynamic_axes={port: {0: "batch"} for port in inputs},
                    keep_initializers_as_inputs=opset == 11,
                    **ports,
                )
                save(f"torchscript{opset}_{name}", onnx.load(path))


def sklearn_models() -> None:
    from skl2onnx import to_onnx
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

    x = noise(200, 7) * 1.5 + 0.25
    targets = x @ noise(7, 3)
    two, three = (targets[:, 0] > 0).astype(int), np.array([-4, 10, 25])[targets.argmax(1)]
    fit = {"random_state": 0, "solver": "lbfgs", "alpha": 1.0, "max_iter": 50}
    scaled = make_pipeline(StandardScaler(), MLPClassifier((11,), activation="tanh", **fit))
    cases = [
        ("mlp_binary", MLPClassifier((9, 5), **fit), two),
        ("mlp_multiclass", MLPClassifier((17,), activation="logistic", **fit), three),
        ("mlp_regressor", MLPRegressor(hidden_layer_sizes=(13, 3), **fit), targets[:, 0]),
        ("scaled_mlp", scaled, three),
        ("logistic_binary", make_pipeline(MinMaxScaler(), LogisticRegression()), two),
        ("logistic_multiclass", make_pipeline(Normalizer(), LogisticRegression()), three),
        ("linear", make_pipeline(StandardScaler(), LinearRegression()), targets),
    ]
    for name, model, y in cases:
        save(f"sklearn_{name}", to_onnx(model.fit(x, y), x[:1], name=name))
    double = x.astype(np.float64)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(double, three)
    save("sklearn_double", to_onnx(model, double[:1], name="double", options={"zipmap": False}))


def keras_models() -> None:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)

    def dense(units: int, activation: str | None = None) -> Any:
        return layers.Dense(units, activation, bias_initializer="random_normal")

    norm = layers.BatchNormalization(moving_mean_initializer="random_normal")
    stack = [dense(19, "relu"), norm, layers.Dropout(0.2), dense(9, "elu"), dense(3, "softmax")]
    mlp = keras.Sequential([keras.Input((7,), name="x"), *stack])

    x, kind = keras.Input((3, 5), name="x"), keras.Input((2,), dtype="int32", name="kind")
    h = dense(7, "gelu")(x)
    h = layers.LayerNormalization()(h + dense(7, "swish")(h))
    parts = [layers.Flatten()(h), layers.GlobalAveragePooling1D()(layers.Embedding(5, 3)(kind))]
    h = layers.LeakyReLU(0.2)(dense(11)(layers.Concatenate()(parts)))
    branches = keras.Model([x, kind], [dense(1, "sigmoid")(h), dense(5, "softplus")(h)])

    mlp(noise(1, 7))
    branches([noise(1, 3, 5), np.zeros((1, 2), np.int32)])
    with tempfile.TemporaryDirectory() as folder:
        for name, model in (("mlp", mlp), ("branches", branches)):
            model.export(f"{folder}/model.onnx", format="onnx", verbose=False)
            save(f"keras_{name}", onnx.load(f"{folder}/model.onnx"))


class Operators:
    """A model in which the result of every node is an output."""

    def __init__(self, opset: int, **inputs: tuple[int, Sequence[int | str | None]]) -> None:
        self.opset = opset
        ports = [helper.make_tensor_value_info(name, *port) for name, port in inputs.items()]
        self.graph = helper.make_graph([], "operators", ports, [])

    def constant(self, value: Any) -> str:
        """Strings name values; anything else becomes an initializer."""
        if isinstance(value, str):
            return value
        if not isinstance(value, TensorProto):
            value = np.float32(value) if isinstance(value, float) else value
            value = numpy_helper.from_array(np.asarray(value))
        value.name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(value)
        return str(value.name)

    def __call__(self, operator: str, *inputs: Any, results: int = 1, **attributes: Any) -> str:
        """Adds a node, and returns the name of its first result."""
        names = [f"{operator}{len(self.graph.output) + i}" for i in range(results)]
        args = [self.constant(value) for value in inputs]
        self.graph.node.append(helper.make_node(operator, args, names, **attributes))
        self.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
        return names[0]

    def save(self, name: str) -> None:
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        save(f"operators_{name}", helper.make_model(self.graph, opset_imports=opsets, ir_version=9))


def elementwise() -> None:
    op = Operators(20, x=(TensorProto.FLOAT, ["n", 5]), y=(TensorProto.FLOAT, [2, 1]))
    for name in ("Neg", "Exp", "Erf", "Sigmoid", "Softplus", "Softsign", "Elu", "Selu", "Gelu"):
        op(name, "x")
    for name in ("HardSigmoid", "HardSwish", "LeakyRelu", "Floor", "Ceil", "Sign", "Mish"):
        op(name, "x")
    op("Gelu", "x", approximate="tanh")
    op("Softplus", op("Mul", "x", 200.0))
    op("PRelu", "x", noise(5))
    positive = op("Add", op("Abs", "x"), 0.5)
    op("Reciprocal", positive)
    for exponent in (0.0, 1.0, 0.5, -0.5, 1.7, -2.0):
        op("Pow", positive, exponent)
    op("Pow", "x", [[[3]]])
    for name in ("Sub", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
        op(name, "x", "y")
    for name in ("Min", "Max", "Sum", "Mean"):
        op(name, "x", "y", 0.25)
    op("Clip", "x", "", 0.5)
    op("Clip", "x", 1.0, -1.0)
    op("Clip", "x", op("ReduceMin", "y", keepdims=0))
    above, below = op("Greater", "x", 0.0), op("Not", op("Less", "y", 0.0))
    for name in ("And", "Or", "Xor"):
        op(name, above, below)
    op("Where", above, "y", noise(2, 1, 1))
    root = op("Sqrt", "x")
    # JSON has no NaN, so the root cannot be an output.
    op.graph.output.pop()
    op("IsNaN", root)
    op("Dropout", "x", 0.5, False)
    op.save("elementwise")


def integers() -> None:
    op = Operators(
        19, x=(TensorProto.DOUBLE, [5]), i=(TensorProto.INT32, [5]), b=(TensorProto.BOOL, [5])
    )
    whole = op("Cast", op("Mul", "x", np.array(7.0)), to=TensorProto.INT64)
    op("Div", whole, -3)
    op("Div", [7, -7, 2**40 + 1], [2, 2, 2**39])
    op("Sub", [2**53 + 1], [2**53])
    op("Pow", whole, 2)
    op("Clip", whole, -2, INT64_MAX)
    op("ReduceMean", whole)
    op("Equal", "i", np.int32(2))
    op("Cast", "x", to=TensorProto.BOOL)
    op("Cast", "i", to=TensorProto.BOOL)
    op("CastLike", "b", "x")
    op("Cast", np.array([-1.9, 0.4, 2.9], np.float32), to=TensorProto.INT32)
    op("Where", "b", whole, op("Neg", whole))
    op("Where", [True, False], [1, 2], -1)
    op("Range", 7, -2, -3)
    op.save("integers")


def shapes() -> None:
    op = Operators(18, x=(TensorProto.FLOAT, [None, 2, 3]), i=(TensorProto.INT64, [2]))
    empty = np.zeros(0, np.int64)
    op("Reshape", "x", [0, -1, 2])
    op("Reshape", op("Slice", "x", [1, 2], [2, 3], [1, 2]), empty)
    op("Reshape", "x", op("Concat", empty, op("Shape", "x", start=-1), [-1], axis=0))
    for axis in (0, -1, 3):
        op("Flatten", "x", axis=axis)
    op("Squeeze", op("Unsqueeze", "x", [-1, 1]))
    op("Squeeze", "x", [-3])
    op("Transpose", "x")
    op("Slice", "x", [-1], [-INT64_MAX - 1], [2], [-2])
    op("Slice", "x", [0, -9], [INT64_MAX, 1])
    op("Split", "x", axis=2, num_outputs=2, results=2)
    op("Split", "x", [1, 2], axis=-1, results=2)
    op("Expand", "x", [2, 1, 1, 1])
    op("Tile", "x", [1, 2, 2])
    op("Size", "x")
    op("ConstantOfShape", op("Shape", "x"), value=numpy_helper.from_array(np.array([7])))
    op("ConstantOfShape", [2])
    op("Concat", "x", noise(1, 1, 3), "x", axis=-2)
    op("Gather", "x", -1, axis=1)
    op("Gather", "x", [[2, 0], [-1, 1]], axis=2)
    indices = op("Sub", "i", 2)
    op("Gather", "x", indices, axis=-1)
    op("Gather", noise(2, 3, 2), op("Unsqueeze", indices, [1]), axis=1)
    op("Gather", [5, 6, 7], indices)
    op.save("shapes")


def axes(opset: int) -> None:
    op = Operators(opset, x=(TensorProto.FLOAT, [2, 3, 2]))
    for name in ("Softmax", "LogSoftmax"):
        op(name, "x")
        op(name, "x", axis=0)
        op(name, "x", axis=1)
    ties = op("Relu", "x")
    op("ArgMax", ties)
    op("ArgMin", ties, axis=1, keepdims=0)
    reductions = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare")
    for name, (over, keep) in itertools.product(reductions, (([1], 1), ([2, 0], 0))):
        if opset >= 18:
            op(f"Reduce{name}", "x", over, keepdims=keep)
        else:
            op(f"Reduce{name}", "x", axes=over, keepdims=keep)
    op("ReduceSum", "x")
    op("GlobalAveragePool", "x")
    op("BatchNormalization", "x", *noise(3, 3), np.abs(noise(3)), epsilon=0.1)
    if opset >= 18:
        op("ArgMax", ties, axis=1, select_last_index=1)
        op("ReduceSum", "x", noop_with_empty_axes=1)
        op("LayerNormalization", "x", *noise(2, 3, 2), axis=1, epsilon=0.01)
    else:
        op("Clip", "x", min=-0.5)
        op("Slice", "x", starts=[1], ends=[9], axes=[1])
        op("Split", "x", axis=1, split=[2, 1], results=2)
        op("Split", "x", results=2)
        op("Squeeze", op("Unsqueeze", "x", axes=[0, 4]), axes=[4])
    op.save(f"axes{opset}")


def products() -> None:
    op = Operators(13, x=(TensorProto.FLOAT, [2, 3]), v=(TensorProto.FLOAT, [3]))
    op("Gemm", "x", noise(3, 5))
    op("Gemm", "x", noise(5, 2), noise(1, 5), transA=1, transB=1, alpha=0.5, beta=-2.0)
    op("Gemm", "x", noise(3, 5), noise(2, 1))
    op("Gemm", "x", noise(3, 3), "v", beta=0.5)
    op("Gemm", "x", "x", 1.0, transB=1, alpha=3.0)
    for a, b in (("x", noise(3)), ("v", noise(3, 9)), ("v", "v"), (noise(2, 1, 2), "x")):
        op("MatMul", a, b)
    op("MatMul", "x", noise(1, 1, 3, 2))
    op("MatMul", "x", noise(2, 3, 2))
    op.save("products")


def quantiles() -> None:
    op = Operators(13, x=(TensorProto.FLOAT, [2, 3]))
    column = op("Unsqueeze", "x", [2])
    for table in (noise(3, 4), noise(5), noise(2, 3, 2)):
        reached = op("Cast", op("LessOrEqual", table, column), to=TensorProto.FLOAT)
        op("ReduceMean", reached, axes=[-1], keepdims=0)
        op("ReduceSum", reached, [2])
        op("ReduceSum", reached, [1])
    op.save("quantiles")


def constants() -> None:
    op = Operators(19, x=(TensorProto.FLOAT, [3]))
    signed = ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "INT16", "INT32", "INT64")
    for name in (*signed, "UINT8", "UINT16", "UINT32", "UINT64", "BOOL"):
        code = getattr(TensorProto, name)
        numbers = [-3.5, 0, 100.25] if name in signed else [200, 0, 1]
        values = np.array(numbers).astype(helper.tensor_dtype_to_np_dtype(code))
        for tensor in (helper.make_tensor("", code, [3], values), numpy_helper.from_array(values)):
            op("Cast", tensor, to=TensorProto.FLOAT)
    op("Add", "x", op("Constant", value=numpy_helper.from_array(noise(3))))
    op("Constant", value_float=1.5)
    op("Constant", value_floats=[1.5, -2.0])
    op("Constant", value_int=-3)
    op("Constant", value_ints=[4, 5])
    op.save("constants")


def classical() -> None:
    op = Operators(13, x=(TensorProto.FLOAT, [2, 3]))
    ml: dict[str, Any] = {"domain": "ai.onnx.ml"}
    for x in ("x", op("Mul", "x", 0.0)):
        for norm in ("MAX", "L1", "L2"):
            op("Normalizer", x, norm=norm, **ml)
    op("Scaler", "x", offset=[0.5], scale=[3.0], **ml)
    op("Binarizer", "x", threshold=0.5, **ml)
    op("ArrayFeatureExtractor", "x", [2, 0], **ml)
    weights = noise(6).tolist()
    op("LinearRegressor", "x", coefficients=weights, targets=2, **ml)
    layer = {"coefficients": weights, "intercepts": [0.5, -1.0], "classlabels_ints": [7, 3]}
    for transform in ("NONE", "LOGISTIC", "SOFTMAX"):
        op("LinearClassifier", "x", post_transform=transform, results=2, **layer, **ml)
    op.save("classical")


def operator_models() -> None:
    for write in (elementwise, integers, shapes, products, quantiles, constants, classical):
        write()
    axes(9)
    axes(18)


GROUPS: dict[str, Callable[[], None]] = {
    "torch": torch_models,
    "sklearn": sklearn_models,
    "keras": keras_models,
    "operators": operator_models,
}

if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for group in sys.argv[1:] or GROUPS:
        GROUPS[group]()
