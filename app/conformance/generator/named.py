"""Each operator with named dimensions, at several sizes.

A drawn call is cut down along some axes, so its data stays as portable as it was. The expected
values come from the call with fixed sizes, in which names play no part.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from webnn_server.app.conformance.generator.builders import draw_call, first_operand
from webnn_server.app.conformance.generator.calls import SampleCall
from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.app.conformance.generator.writing import Test, computed_run, tensor_json
from webnn_server.app.conformance.tolerances import tolerance_for
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType, Descriptor

_NAMES = "nmkj"
_ATTEMPTS = 12
_SHAPES = {2: (4, 3), 3: (2, 3, 2), 4: (1, 2, 5, 4)}
# What a model holds as constants.
_WEIGHTS = {"filter", "bias", "scale", "zeroPoint", "mean", "variance", "slope", "weight"}
_WEIGHTS |= {"recurrentWeight", "recurrentBias", "peepholeWeight"}
# These suit one size alone, or could give at another what the specification leaves open.
_FOR_ONE_SIZE = {"outputSizes": None, "outputShapeRounding": None}
# Their results' shapes are fixed, so their inputs' sizes are few.
_BY_HAND = {
    "reshape": ([2, 6], ("n", "m"), [(3, 4), (6, 2), (1, 12)]),
    "expand": ([2, 3], ("n", "m"), [(2, 1), (1, 3), (2, 3)]),
}
Place = tuple[str, int]  # an operand and its axis


@dataclass(frozen=True)
class _NamedCall:
    call: SampleCall
    names: Mapping[Place, str]

    def at(self, sizes: Mapping[str, int]) -> SampleCall:
        """Cut the call's tensors down to `sizes`. A dimension that is not given stays whole."""
        cut = {}
        for operand, x in self.call.tensors().items():
            ends = (sizes.get(self.names.get((operand, at), "")) for at in range(x.array.ndim))
            cut[operand] = Tensor(x.data_type, np.asarray(x.array[tuple(map(slice, ends))]))
        if "inputs" in self.call.arguments:
            return self.call.changed(inputs=list(cut.values()))
        return self.call.changed(**cut)

    def allows(self, sizes: Mapping[str, int]) -> bool:
        call = self.at(sizes)
        try:
            check_graph(call.graph())
        except InvalidError:
            return False
        return _indices_fit(call)


def _indices_fit(call: SampleCall) -> bool:
    if "indices" not in call.arguments:
        return True
    indices, shape = call.arguments["indices"].array, call.arguments["input"].array.shape
    is_nd = call.name.endswith("ND")
    sizes = shape[: indices.shape[-1]] if is_nd else shape[call.arguments.get("axis", 0)]
    return bool(np.all((indices >= 0) & (indices < sizes)))


def _drawn(draw: Draw, name: str) -> SampleCall:
    limits = first_operand(name)
    data_type = next(t for t in (DataType.FLOAT32, *limits.data_types) if t in limits.data_types)
    call = draw_call(draw, name, Descriptor(data_type, _SHAPES[max(limits.min_rank, 2)]))
    if name == "resample2d":
        return call.changed(sizes=None, scales=[2, 1])
    return call.changed(**_FOR_ONE_SIZE, **({"padding": None} if "Pool" in name else {}))


def _name_dimensions(call: SampleCall) -> tuple[_NamedCall, dict[str, int]]:
    """Name each axis of the first operand that can shrink, and those that must shrink with it."""
    shapes = {key: x.array.shape for key, x in call.tensors().items() if key not in _WEIGHTS}
    first, *others = shapes
    named, smaller = _NamedCall(call, {}), dict[str, int]()
    for axis, size in enumerate(shapes[first]):
        name = _NAMES[len(smaller)]
        alike = [(key, at) for key in others for at, n in enumerate(shapes[key]) if n == size]
        alike = [place for place in alike if place not in named.names]
        groups = (
            g for count in range(len(alike) + 1) for g in itertools.combinations(alike, count)
        )
        for group, less in itertools.product(groups, range(size - 1, 1, -1)):
            tried = replace(
                named, names={**named.names, **dict.fromkeys([(first, axis), *group], name)}
            )
            if tried.allows(smaller | {name: less}):
                named, smaller[name] = tried, less
                break
    return named, smaller


def _test(calls: list[SampleCall], names: Mapping[Place, str]) -> Test:
    call, runs, tolerances = calls[0], [], []
    for each in calls:
        fixed, feeds = check_graph(each.graph()), each.tensors()
        given = {key: x for key, x in feeds.items() if key not in _WEIGHTS}
        runs.append(computed_run(given, evaluate(fixed, feeds)))
        tolerances.append(tolerance_for(fixed))
    graph, words = call.graph(), [call.name]
    for key, x in call.tensors().items():
        shape = [names.get((key, at), size) for at, size in enumerate(x.array.shape)]
        if key in _WEIGHTS:
            graph["inputs"][key] = tensor_json(x) | {"constant": True}
        else:
            graph["inputs"][key]["descriptor"]["shape"] = shape
            words.append(f"{key}[{','.join(map(str, shape))}]")
    widest = max(tolerances, key=lambda tolerance: tolerance.value)
    return {"name": " ".join(words), "graph": graph, "tolerance": widest.to_json(), "runs": runs}


def operator_at_sizes(draw: Draw, name: str) -> Test:
    """Test an operator at a small size, a large one, and 1 if the call allows that."""
    if name in _BY_HAND:
        new_shape, names, shapes = _BY_HAND[name]
        inputs = (tensor(DataType.FLOAT32, np.arange(np.prod(s)).reshape(s)) for s in shapes)
        calls = [SampleCall(name, {"input": x, "newShape": new_shape}) for x in inputs]
        return _test(calls, {("input", axis): each for axis, each in enumerate(names)})
    options = (_name_dimensions(_drawn(draw, name)) for _ in range(_ATTEMPTS))
    named, smaller = max(
        ((each, sizes) for each, sizes in options if each.allows({})),
        key=lambda option: (
            len(option[1]),
            min(len(option[0].names), len(OPERATORS[name].operands) + 1),
        ),
    )
    assert smaller, f"no axis of {name} could be named"
    ones = [smaller | {dimension: 1} for dimension in smaller]
    runs = [smaller, {}, *[sizes for sizes in ones if named.allows(sizes)][:1]]
    return _test([named.at(sizes) for sizes in runs], named.names)
