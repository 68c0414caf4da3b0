"""The cases of the operator sweep: every operator of the table, in every type, small and large.

A case is one call, and the same computation as ONNX nodes for the peer. An operator with no recipe
here is called with a matrix for each operand, and compared with the ONNX operator of its name.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from webnn_server.app.conformance.generator.calls import SampleCall
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import Array, DataType, Shape

# The side of a square operand. A large one has a million elements.
SIDES = {"small": 32, "large": 1024}
OPSET = 21
_ONNX_NAMES = {
    "cumulativeSum": "CumSum",
    "isInfinite": "IsInf",
    "lesser": "Less",
    "lesserOrEqual": "LessOrEqual",
    "logicalAnd": "And",
    "logicalNot": "Not",
    "logicalOr": "Or",
    "logicalXor": "Xor",
    "matmul": "MatMul",
    "prelu": "PRelu",
    "reduceProduct": "ReduceProd",
    "roundEven": "Round",
}
# As shares of the largest result. The peer sums in float16, and uses the built-in functions.
_ALLOWED_ERRORS = {DataType.FLOAT32: 1e-5, DataType.FLOAT16: 2e-3}
_PEER_LENIENCE = 50
_NEED_POSITIVE = {"div", "log", "pow", "reciprocal", "reduceLogSum", "sqrt"}


class Onnx:
    """An ONNX node. Its inputs are the call's tensors, other nodes, constant arrays or None."""

    def __init__(self, operator: str, *inputs: Any, outputs: Sequence[int] = (0,), **given: Any):
        """`outputs` lists the node's outputs in the order of the call's."""
        self.operator, self.inputs, self.outputs, self.attributes = operator, inputs, outputs, given


@lru_cache(maxsize=16)
def _numbers(data_type: DataType, shape: Shape, is_positive: bool, seed: int) -> Array:
    """Draw numbers small enough that no operator overflows an integer type."""
    random = np.random.default_rng(seed)
    if not data_type.is_float:
        low = 1 if is_positive else max(int(data_type.bounds[0]), -3)
        return random.integers(low, 4, shape, data_type.numpy)
    normal = random.standard_normal(shape, np.float32)
    return (abs(normal) + 0.5 if is_positive else normal).astype(data_type.numpy)


@dataclass
class Operands:
    """Makes the tensors of one case."""

    name: str
    data_type: DataType
    side: int
    _count: int = 0

    @property
    def onnx_name(self) -> str:
        return _ONNX_NAMES.get(self.name, self.name[0].upper() + self.name[1:])

    def __call__(self, *shape: int, positive: bool = False, scale: float | None = None) -> Tensor:
        """Return a random tensor, by default a square matrix."""
        self._count += 1
        is_positive = positive or self.name in _NEED_POSITIVE
        array = _numbers(self.data_type, shape or (self.side,) * 2, is_positive, self._count)
        return Tensor(self.data_type, array if scale is None else array * scale)

    def picture(self) -> Tensor:
        return self(1, self.side // 4, *[int(2 * self.side**0.5)] * 2)

    def truths(self) -> Tensor:
        return Tensor(DataType.UINT8, (self().array > 1).view(np.uint8))

    def places(self) -> Array:
        """Return a permutation of one side."""
        return np.random.default_rng(0).permutation(self.side)

    def typed(self, values: Any) -> Tensor:
        return Tensor(self.data_type, np.asarray(values, self.data_type.numpy))


def _tensor(values: Any, data_type: str = "uint32") -> Tensor:
    return Tensor(DataType(data_type), np.asarray(values, data_type))


@dataclass(frozen=True)
class Recipe:
    """A call's arguments, and its ONNX form if ONNX has one that gives the same results."""

    arguments: dict[str, Any]
    twin: Onnx | None
    constants: Sequence[str] = ()
    booleans: Sequence[str] = ()  # the operands that ONNX takes as bool


Maker = Callable[[Operands], Recipe]
_MAKERS: dict[str, dict[str, Maker]] = {}


def _makes(*names: str, variant: str = "") -> Callable[[Maker], Maker]:
    def register(maker: Maker) -> Maker:
        for name in names:
            if name not in OPERATORS:
                raise LookupError(f"there is no operator {name}")
            _MAKERS.setdefault(name, {})[variant] = maker
        return maker

    return register


def _plain(new: Operands) -> Recipe:
    arguments = {name: new() for name in OPERATORS[new.name].operands}
    return Recipe(arguments, Onnx(new.onnx_name, *arguments.values()))


@_makes("logicalAnd", "logicalOr", "logicalXor", "logicalNot")
def _logical(new: Operands) -> Recipe:
    arguments = {name: new.truths() for name in OPERATORS[new.name].operands}
    return Recipe(arguments, Onnx(new.onnx_name, *arguments.values()), booleans=list(arguments))


@_makes("where")
def _where(new: Operands) -> Recipe:
    arguments = {"condition": new.truths(), "trueValue": new(), "falseValue": new()}
    return Recipe(arguments, Onnx("Where", *arguments.values()), booleans=["condition"])


@_makes("notEqual")
def _not_equal(new: Operands) -> Recipe:
    a, b = new(), new()
    return Recipe({"a": a, "b": b}, Onnx("Not", Onnx("Equal", a, b)))


@_makes("modulusFloor", "modulusTruncate")
def _modulus(new: Operands) -> Recipe:
    a, b, truncates = new(), new(positive=True), new.name == "modulusTruncate"
    has_twin = truncates or not new.data_type.is_float
    return Recipe({"a": a, "b": b}, Onnx("Mod", a, b, fmod=int(truncates)) if has_twin else None)


@_makes("cast")
def _cast(new: Operands) -> Recipe:
    x, is_single = new(), new.data_type is DataType.FLOAT32
    name, code = ("float16", "FLOAT16") if is_single else ("float32", "FLOAT")
    twin = Onnx("Cast", x, to=getattr(onnx.TensorProto, code))
    return Recipe({"input": x, "dataType": name}, twin)


@_makes("linear")
def _linear(new: Operands) -> Recipe:
    x, half = new(), new.typed(0.5).array
    return Recipe({"input": x, "alpha": 0.5, "beta": 0.5}, Onnx("Add", Onnx("Mul", x, half), half))


@_makes("clamp")
def _clamp(new: Operands) -> Recipe:
    x, limits = new(), (new.typed(limit).array for limit in (1, 2))
    return Recipe({"input": x, "minValue": 1, "maxValue": 2}, Onnx("Clip", x, *limits))


def _reduced(new: Operands, x: Tensor, axes: list[int]) -> Recipe:
    if new.name == "reduceProduct":  # factors near 1 keep the product in range
        x = new.typed(1 + x.array / 64 if new.data_type.is_float else np.ones_like(x.array))
    return Recipe({"input": x, "axes": axes}, Onnx(new.onnx_name, x, np.array(axes), keepdims=0))


_REDUCTIONS = [name for name in OPERATORS if name.startswith("reduce")]
_makes(*_REDUCTIONS)(lambda new: _reduced(new, new(), [1]))
_makes("reduceSum", "reduceMax", variant="columns")(lambda new: _reduced(new, new(), [0]))
_makes("reduceSum", variant="whole")(lambda new: _reduced(new, new(), [0, 1]))
_makes("reduceMean", variant="pictures")(lambda new: _reduced(new, new.picture(), [2, 3]))
_makes("reduceMean", variant="7×7 pictures")(
    lambda new: _reduced(new, new(new.side // 32, new.side // 2, 7, 7), [2, 3])
)


@_makes("argMin", "argMax")
def _extreme_place(new: Operands) -> Recipe:
    x = new()
    arguments = {"input": x, "axis": 1, "outputDataType": "int64"}
    return Recipe(arguments, Onnx(new.onnx_name, x, axis=1, keepdims=0))


@_makes("cumulativeSum")
def _running_sum(new: Operands) -> Recipe:
    x = new()
    return Recipe({"input": x, "axis": 1}, Onnx("CumSum", x, np.array(1)))


_makes("cumulativeLogSumExp")(lambda new: Recipe({"input": new(), "axis": 1}, None))
_makes("cumulativeProduct")(
    lambda new: Recipe({"input": new.typed(np.sign(new().array)), "axis": 1}, None)
)
_makes("bitCast")(
    lambda new: Recipe({"input": new(), "dataType": f"int{new.data_type.bits}"}, None)
)


def _softmax(x: Tensor) -> Recipe:
    return Recipe({"input": x, "axis": 1}, Onnx("Softmax", x))


_makes("softmax")(lambda new: _softmax(new()))
_makes("softmax", variant="4 long rows")(lambda new: _softmax(new(4, new.side**2 // 4)))


@_makes("matmul", "gemm")
def _product(new: Operands) -> Recipe:
    side = new.side // 4
    arguments = {name: new(side, side) for name in OPERATORS[new.name].operands}
    return Recipe(arguments, Onnx(new.onnx_name, *arguments.values()), constants=["b"])


@_makes("groupedMatmul")
def _grouped_product(new: Operands) -> Recipe:
    side = new.side // 4
    indices = _tensor(new.places()[: 2 * side].reshape(side, 2) % 8, "int32")
    arguments = {"a": new(side, 1, side), "b": new(8, side, side), "indices": indices}
    return Recipe(arguments, None, constants=["b"])


@_makes("linearAttention")
def _linear_attention(new: Operands) -> Recipe:
    heads, size = 8, max(new.side // 16, 4)
    vectors = {name: new(1, 2 * size, heads, size, scale=1 / size) for name in ("query", "key")}
    others = {"value": new(1, 2 * size, heads, size), "state": new(1, heads, size, size)}
    return Recipe(vectors | others | {"beta": new(1, 2 * size, heads)}, None)


@_makes("conv2d", "convTranspose2d")
def _convolution(new: Operands) -> Recipe:
    channels = max(new.side // 32, 4)
    x, weights = new(1, channels, *new.picture().array.shape[2:]), new(channels, channels, 3, 3)
    twin = Onnx(new.onnx_name.removesuffix("2d"), x, weights, pads=[1] * 4)
    return Recipe({"input": x, "filter": weights, "padding": [1] * 4}, twin, constants=["filter"])


@_makes("averagePool2d", "maxPool2d", "l2Pool2d")
def _pooling(new: Operands) -> Recipe:
    x, name = new.picture(), new.onnx_name.removesuffix("2d").replace("L2", "Lp")
    twin = Onnx(name, x, kernel_shape=[3, 3], strides=[2, 2])
    return Recipe({"input": x, "windowDimensions": [3, 3], "strides": [2, 2]}, twin)


@_makes("batchNormalization", "instanceNormalization", "layerNormalization")
def _normalization(new: Operands) -> Recipe:
    x = new() if new.name == "layerNormalization" else new.picture()
    names = [n for n in ("scale", "bias", "mean", "variance") if n in OPERATORS[new.name].operands]
    weights = {name: new(x.array.shape[1], positive=True) for name in names}
    return Recipe({"input": x, **weights}, Onnx(new.onnx_name, x, *weights.values()), names)


@_makes("resample2d", "resample2dDynamic")
def _resample(new: Operands) -> Recipe:
    x = new(1, new.side // 16, *new.picture().array.shape[2:])
    sizes = [2 * size for size in x.array.shape[2:]]
    mode = "linear" if new.data_type.is_float else "nearest-neighbor"
    scales = np.array([1, 1, 2, 2], np.float32)
    twin = Onnx("Resize", x, None, scales, mode=mode.removesuffix("-neighbor"))
    return Recipe({"input": x, "mode": mode, **_sizes(new, sizes=sizes)}, twin)


def _sizes(new: Operands, **lists: Sequence[int]) -> dict[str, Any]:
    """Return lists of sizes as the operator takes them: a dynamic one has them as tensors."""
    operands = OPERATORS[new.name].operands
    return {name: _tensor(x) if name in operands else list(x) for name, x in lists.items()}


def _moves(*names: str) -> Callable[[Callable[[Tensor, int], tuple[dict[str, Any], Onnx]]], None]:
    """Register a function from a square matrix and its side to lists of sizes and the twin."""

    def register(describe: Callable[[Tensor, int], tuple[dict[str, Any], Onnx]]) -> None:
        def make(new: Operands) -> Recipe:
            lists, twin = describe(x := new(), new.side)
            return Recipe({"input": x, **_sizes(new, **lists)}, twin)

        _makes(*names)(make)

    return register


def _ints(*lists: Sequence[int]) -> list[Array]:
    return [np.array(each) for each in lists]


_moves("reshape", "reshapeDynamic")(
    lambda x, n: ({"newShape": [n * n]}, Onnx("Reshape", x, *_ints([n * n])))
)
_moves("expand", "expandDynamic")(
    lambda x, n: ({"newShape": [2, n, n]}, Onnx("Expand", x, *_ints([2, n, n])))
)
_moves("tile", "tileDynamic")(
    lambda x, n: ({"repetitions": [1, 2]}, Onnx("Tile", x, *_ints([1, 2])))
)
_moves("slice", "sliceDynamic")(
    lambda x, n: (
        {"starts": [1, 1], "sizes": [n - 2] * 2},
        Onnx("Slice", x, *_ints([1, 1], [n - 1] * 2)),
    )
)
_moves("pad", "padDynamic")(
    lambda x, n: (
        {"beginningPadding": [1, 1], "endingPadding": [1, 1]},
        Onnx("Pad", x, *_ints([1] * 4)),
    )
)
_moves("split", "splitDynamic")(
    lambda x, n: ({"splits": [n // 2] * 2}, Onnx("Split", x, num_outputs=2, outputs=(0, 1)))
)
_moves("reverse")(lambda x, n: ({"axes": [1]}, Onnx("Slice", x, *_ints([-1], [-n - 1], [1], [-1]))))
_moves("unsqueeze")(lambda x, n: ({"axes": [0]}, Onnx("Unsqueeze", x, *_ints([0]))))
_moves("reshapeTo2d")(lambda x, n: ({}, Onnx("Flatten", x)))
_moves("triangular")(lambda x, n: ({}, Onnx("Trilu", x)))


@_makes("concat")
def _concat(new: Operands) -> Recipe:
    parts = [new(new.side, new.side // 2) for _ in range(2)]
    return Recipe({"inputs": parts, "axis": 1}, Onnx("Concat", *parts, axis=1))


@_makes("gather", "gatherND", "gatherElements", "scatterND", "scatterElements", "scatterReduce")
def _indexing(new: Operands) -> Recipe:
    rows = new.places()
    places = {"gather": rows}.get(new.name, rows[:, None])
    if new.name.endswith("Elements"):
        places = (places + np.arange(new.side)) % new.side
    arguments = {"input": new(), "indices": _tensor(places, "int64")}
    if new.name.startswith("scatter"):
        arguments["updates"] = new()
    if new.name == "scatterReduce":
        return Recipe(arguments, Onnx("ScatterND", *arguments.values(), reduction="add"))
    return Recipe(arguments, Onnx(new.onnx_name, *arguments.values()))


@_makes("quantizeLinear", "dequantizeLinear")
def _quantization(new: Operands) -> Recipe:
    x, is_float = new(), new.data_type.is_float
    step = np.full((1, 1), 0.125)
    scale = new.typed(step) if is_float else _tensor(step, "float32")
    zero = _tensor([[128]], "uint8") if is_float else new.typed([[0]])
    twin = Onnx(
        new.onnx_name, x, *(Tensor(t.data_type, t.array.reshape(())) for t in (scale, zero))
    )
    arguments = {"input": x, "scale": scale, "zeroPoint": zero}
    is_weight = new.data_type.bits == 4  # the peer cannot be fed such an array
    return Recipe(arguments, twin, constants=["scale", "zeroPoint", *["input"] * is_weight])


def _recurrent(new: Operands, batch: int, narrowing: int = 4) -> Recipe:
    """A cell is compared with one step of the ONNX operator."""
    is_cell, is_lstm = new.name.endswith("Cell"), new.name.startswith("lstm")
    size, steps = new.side // narrowing, 1 if is_cell else new.side * narrowing // 128 + 3
    gates, lead = (4 if is_lstm else 3) * size, () if is_cell else (1,)
    weights = {n: new(*lead, gates, size, scale=size**-0.5) for n in ("weight", "recurrentWeight")}
    x = new(batch, size) if is_cell else new(steps, batch, size)
    names = ["hiddenState", "cellState"][: 1 + is_lstm] * is_cell
    states = {name: new(batch, size) for name in names}
    sequence, *initial = (
        Onnx("Unsqueeze", each, *_ints([0])) if is_cell else each for each in (x, *states.values())
    )
    twin = Onnx(
        new.name.removesuffix("Cell").upper(),
        sequence,
        *(w.array.reshape(1, gates, size) for w in weights.values()),
        *([None, None, *initial] if is_cell else []),
        outputs=[1, 2][: 1 + is_lstm] + [0] * (not is_cell),
        hidden_size=size,
        **({} if is_lstm else {"linear_before_reset": 1}),
    )
    options = {} if is_cell else {"steps": steps, "returnSequence": True}
    arguments = {"input": x, **weights, **states, "hiddenSize": size, **options}
    return Recipe(arguments, twin, constants=list(weights))


_makes("gru", "lstm", "gruCell", "lstmCell")(lambda new: _recurrent(new, 1))
_makes("gru", "lstm", variant="batch of 8")(lambda new: _recurrent(new, 8))
_makes("gru", "lstm", variant="narrow and long")(lambda new: _recurrent(new, 1, 16))


@_makes("argSort", "nonZero", "unique")
def _ordering(new: Operands) -> Recipe:
    """These take many passes, so they get a sixteenth of the elements."""
    x, side = new(new.side // 4, new.side // 4), new.side // 4
    twins = {
        "argSort": Onnx("TopK", x, np.array([side]), axis=0, largest=0, outputs=[1]),
        "nonZero": Onnx("NonZero", x),
        "unique": Onnx("Unique", x, outputs=range(4)),
    }
    return Recipe({"input": x}, twins[new.name])


@_makes("nonMaxSuppression")
def _suppression(new: Operands) -> Recipe:
    corners, count = new(1, new.side, 2, scale=4).array, new.side
    boxes = new.typed(np.concatenate([corners, corners + 2], 2))
    scores, overlap = new.typed(new.places().reshape(1, 1, count)), new.typed(0.5)
    twin = Onnx("NonMaxSuppression", boxes, scores, np.array([count]), overlap)
    return Recipe({"boxes": boxes, "scores": scores, "iouThreshold": overlap}, twin)


@_makes("roiAlign")
def _region_alignment(new: Operands) -> Recipe:
    x, count = new.picture(), 8
    corners = np.linspace(0, x.array.shape[2] / 2, 2 * count).reshape(count, 2)
    boxes = _tensor(np.concatenate([corners, corners + x.array.shape[2] / 3], 1), "float32")
    images = _tensor([0] * count, "int64")
    options = {"outputHeight": 7, "outputWidth": 7, "samplingRatio": 2}
    twin = Onnx(
        "RoiAlign",
        x,
        new.typed(boxes.array + 0.5).array,  # ONNX has the centres of pixels at halves
        images,
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    )
    return Recipe({"input": x, "boxes": boxes, "batchIndices": images, **options}, twin)


@_makes("range")
def _range(new: Operands) -> Recipe:
    limit = 2048 if new.data_type is DataType.FLOAT16 else new.side**2
    ends = {"start": new.typed(0), "limit": new.typed(limit), "delta": new.typed(1)}
    return Recipe(ends, Onnx("Range", *ends.values()))


@_makes("random")
def _random(new: Operands) -> Recipe:
    return Recipe({"input": new(), "seed": 1}, None)  # ONNX leaves the generator open


@_makes("branch")
def _branch(new: Operands) -> Recipe:
    sides = {"trueValue": new(), "falseValue": new()}
    return Recipe({"condition": _tensor(1, "uint8"), **sides}, None)


@_makes("requireRange", "requireSize")
def _rule(new: Operands) -> Recipe:
    x = new() if new.name == "requireRange" else new.typed(1)
    limits = {"minValue": _tensor(-3, "int64"), "maxValue": _tensor(3, "int64")}
    return Recipe({"input": x, **limits}, None)


def _initializer(given: Tensor | Array, name: str) -> onnx.TensorProto:
    if isinstance(given, Tensor) and given.data_type.bits == 4:  # NumPy holds these as bytes
        code = getattr(onnx.TensorProto, given.data_type.name)
        return helper.make_tensor(name, code, given.array.shape, bytes(given.to_bytes()), raw=True)
    return numpy_helper.from_array(given.array if isinstance(given, Tensor) else given, name)


@dataclass(frozen=True)
class Case:
    operator: str
    variant: str
    data_type: DataType
    size: str

    @property
    def title(self) -> str:
        variant = f", {self.variant}" if self.variant else ""
        return f"{self.size} {self.data_type} `{self.operator}`{variant}"

    @cached_property
    def _recipe(self) -> Recipe:
        maker = _MAKERS.get(self.operator, {}).get(self.variant, _plain)
        return maker(Operands(self.operator, self.data_type, SIDES[self.size]))

    @cached_property
    def _call(self) -> SampleCall:
        return SampleCall(self.operator, self._recipe.arguments)

    @cached_property
    def feeds(self) -> dict[str, Tensor]:
        """The operands that are inputs. The others are constants."""
        constants = {*self._recipe.constants, *self._call.size_operands()}
        return {name: x for name, x in self._call.tensors().items() if name not in constants}

    @cached_property
    def graph(self) -> Graph:
        # The weights go in afterwards, since JSON would take longer to read than the case to run.
        weights = {name: self._call.tensors()[name] for name in self._recipe.constants}
        graph = check_graph(self._call.graph())
        inputs = {name: x for name, x in graph.inputs.items() if name not in weights}
        return replace(graph, inputs=inputs, constants={**graph.constants, **weights})

    def twin(self) -> tuple[bytes, dict[str, Array]] | None:
        """Return the peer's ONNX model and its inputs, or None if ONNX has no such operator."""
        if not (last := self._recipe.twin):
            return None
        names = {tensor: name for name, tensor in self.feeds.items()}
        nodes: list[onnx.NodeProto] = []
        constants: list[onnx.TensorProto] = []
        feeds: dict[str, Array] = {}

        def name_of(given: Any) -> str:
            if given is None:
                return ""
            if isinstance(given, Onnx):
                return add(given)[0]
            if isinstance(given, Tensor) and (name := names.get(given)):
                feeds[name] = (
                    given.array.view(bool) if name in self._recipe.booleans else given.array
                )
                return name
            constants.append(_initializer(given, f"constant{len(constants)}"))
            return constants[-1].name

        def add(node: Onnx) -> list[str]:
            inputs = [name_of(given) for given in node.inputs]
            outputs = [f"node{len(nodes)}.{at}" for at in range(max(node.outputs) + 1)]
            nodes.append(helper.make_node(node.operator, inputs, outputs, **node.attributes))
            return [outputs[at] for at in node.outputs]

        outputs = [onnx.ValueInfoProto(name=name) for name in add(last)]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        graph = helper.make_graph(nodes, self.operator, inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return model.SerializeToString(), feeds


def all_cases() -> Iterator[Case]:
    """Yield the cases. An operator is swept over the types of its first operand that is data."""
    for name, kind in OPERATORS.items():
        types = next(x for key, x in kind.operands.items() if key != "condition").data_types
        for variant in _MAKERS.get(name, [""]):
            for data_type in types:
                yield from (Case(name, variant, data_type, size) for size in SIDES)


def check_results(
    results: Sequence[Array], expected: Sequence[Tensor], *, is_peer: bool = False, title: str = ""
) -> None:
    """Raise AssertionError unless the results are the reference's. Integers must be exact."""
    for got, wanted in zip(results, expected, strict=True):
        exact = wanted.array.ravel()
        if got.size != exact.size:
            raise AssertionError(f"{title}: {got.size} elements came, not {exact.size}")
        if np.array_equal(got.ravel(), exact):
            continue
        allowed = _ALLOWED_ERRORS.get(wanted.data_type, 0) * (_PEER_LENIENCE if is_peer else 1)
        exact = exact.astype(np.float32) if allowed else exact
        error = np.abs(got.ravel() - exact).max()
        if not (allowed and error <= allowed * np.abs(exact).max()):
            raise AssertionError(f"{title}: a result is off by {error}")
