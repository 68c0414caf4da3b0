"""Calls that the specification tells an implementation to refuse, each made from a valid one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from webnn_server.app.conformance.generator.calls import SampleCall
from webnn_server.app.graph.model import as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import ANY
from webnn_server.ops.tensor import MAX_RANK, DataType, Shape

Fault = tuple[str, SampleCall]


def _blank(data_type: DataType, shape: Shape) -> Tensor:
    return Tensor(data_type, np.zeros(shape, data_type.numpy))


def _operand_faults(call: SampleCall) -> Iterator[Fault]:
    for name, limits in OPERATORS[call.name].operands.items():
        if name not in call.arguments:
            continue
        # The proposal lists no types or ranks, so only what none could allow counts as wrong.
        is_size = name in OPERATORS[call.name].size_operands
        *others, given = as_list(call.arguments[name])
        data_type, shape = given.data_type, given.array.shape
        variants = {}
        if limits.same_type_as or others:
            other = DataType.FLOAT16 if data_type is DataType.FLOAT32 else DataType.FLOAT32
            variants[f"{name} of a different type"] = _blank(other, shape)
        elif is_size:
            variants = {f"{name} of type float32": _blank(DataType.FLOAT32, shape)} if shape else {}
        elif refused := [t for t in ANY.data_types if t not in limits.data_types]:
            for other in (refused[0], refused[-1]):
                variants[f"{name} of type {other}"] = _blank(other, shape)
        for rank in (2,) if is_size else (limits.min_rank - 1, limits.max_rank + 1):
            if 0 <= rank <= MAX_RANK:
                variants[f"{name} of rank {rank}"] = _blank(
                    data_type, (*shape, *(1,) * rank)[:rank]
                )
        if shape and (limits.same_type_as or others):
            grown = tuple(size + 7 for size in shape)
            variants[f"{name} of a shape that does not fit"] = _blank(data_type, grown)
        for fault, operand in variants.items():
            yield fault, call.changed(**{name: [*others, operand] if limits.is_list else operand})


def _wrong_values(call: SampleCall, shape: Shape) -> dict[str, dict[str, Any]]:
    """Map each argument to its wrong values, keyed by what is wrong with them."""
    rank = len(shape)
    one_more = {"of the wrong length": [1] * (rank + 1)}
    pair = {"of the wrong length": [1], "with a zero": [1, 0]}
    return {
        "axis": {"beyond the rank": rank + (call.name == "reshapeTo2d")},
        "axes": {
            "beyond the rank": [0, rank + 2 * (call.name == "unsqueeze")],
            "with a duplicate": [0, 0],
        },
        "permutation": {"with a duplicate": [0] * rank, "of the wrong length": [*range(rank + 1)]},
        "newShape": {"that does not fit": [size + 7 for size in shape]},
        "repetitions": one_more,
        "beginningPadding": one_more,
        "endingPadding": one_more,
        "starts": one_more | {"beyond the end": list(shape)},
        "sizes": pair if call.name == "resample2d" else {"beyond the end": [n + 1 for n in shape]},
        "splits": {"that does not divide": 11, "that do not add up": [max(shape, default=0), 1]},
        "strides": one_more if call.name.startswith("slice") else pair,
        "dilations": pair,
        "windowDimensions": pair | {"larger than the input": [99, 99]},
        "scales": pair | {"with a negative": [1, -1]},
        "padding": {"of the wrong length": [1, 1]},
        "outputSizes": {"of the wrong length": [1], "that cannot result": [99, 99]},
        "groups": {"of zero": 0, "that do not divide the channels": 11},
        "outputDataType": {"that is not an index type": "float32"},
        "hiddenSize": {"that does not match the weights": 9},
        "steps": {"that do not match the input": 9},
        "activations": {"of the wrong length": ["relu"]},
    }


def candidate_faults(call: SampleCall) -> Iterator[Fault]:
    """Yield broken variants of a valid call, each with a description.

    A few may still be valid, as when a changed shape broadcasts, so the caller must check them.
    """
    yield from _operand_faults(call)
    kind = OPERATORS[call.name]
    first = next(iter(call.tensors().values()))
    wrong = _wrong_values(call, first.array.shape)
    for name in (field.alias or key for key, field in kind.model_fields.items()):
        for fault, value in wrong.get(name, {}).items():
            yield f"{name} {fault}", call.changed(**{name: value})
    if call.name == "squeeze":
        yield "an axis that is not 1", call.changed(axes=[int(np.argmax(first.array.shape))])
    if call.name == "bitCast":
        other = "int64" if first.data_type.bits == 8 else "int8"
        yield "a type of another width", call.changed(dataType=other)
    if call.name == "clamp":
        yield "minValue above maxValue", call.changed(minValue=2, maxValue=1)
