"""Converts `Loop`, `Scan` and `SequenceMap`, whose bodies run again and again."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from webnn_server.app.graph.model import as_list
from webnn_server.app.importer.containers import (
    Listed,
    Stacked,
    TensorSequence,
    chained,
    size_in,
    typed_like,
)
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.converters.sequences import checked_axis, moved_axis, stacked
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.origins import names_read
from webnn_server.app.importer.repetition import Iteration, one, repeat
from webnn_server.app.importer.rules import outside
from webnn_server.app.importer.standard import NodeValues
from webnn_server.app.importer.table import LOOPS, Site, converts
from webnn_server.app.importer.values import Container, OnnxValue, emit, require

_UNBOUNDED = np.iinfo(np.int64).max
ConvertBody = Callable[[NodeValues], NodeValues]


class _HiddenError(Exception):
    """A problem within a body, which has been recorded, hides its outputs."""


class Body:
    """A loop's subgraph. Calling it converts the nodes once more, for these inputs."""

    def __init__(self, graph: onnx.GraphProto, convert: ConvertBody) -> None:
        self.graph, self._convert = graph, convert

    def __call__(self, *inputs: OnnxValue) -> list[OnnxValue]:
        wanted = len(self.graph.input)
        require(len(inputs) == wanted, f"its body has {wanted} inputs, not {len(inputs)}")
        if not all(outputs := self._convert(inputs)):
            raise _HiddenError
        return list(filter(None, outputs))

    def as_declared(self, at: int, scalar: OnnxValue) -> OnnxValue:
        """Reshape a scalar for an input that the body declares as a vector of one element."""
        return scalar.reshape(*[1] * len(self.graph.input[at].type.tensor_type.shape.dim))


def only_appends(graph: onnx.GraphProto, place_in: int, place_out: int) -> bool:
    """Tell whether an output is an input with more elements, and nothing else reads either."""
    readers = Counter(name for node in graph.node for name in names_read(node))
    readers.update(info.name for info in graph.output)
    makers = {node.output[0]: node for node in graph.node if node.output}
    name = graph.output[place_out].name
    while readers[name] == 1 and (node := makers.pop(name, None)):
        inputs = len([*filter(None, node.input)])
        if (node.op_type, inputs) not in (("SequenceInsert", 2), ("Identity", 1)):
            return False
        name = node.input[0]
    return readers[name] == 1 and name == graph.input[place_in].name


def convert_loop(
    draft: Draft,
    schema: onnx.defs.OpSchema,
    inputs: NodeValues,
    attributes: dict[str, Any],
    graph: onnx.GraphProto,
    convert_body: ConvertBody,
) -> NodeValues:
    """Return the outputs of a node with a body, or none if that has a problem."""
    converter = LOOPS.get(f"{schema.name}-{schema.since_version}") or LOOPS[schema.name]
    site, body = Site(draft, [None], [None]), Body(graph, convert_body)
    try:
        return as_list(converter(site, inputs, attributes | {"body": body}))
    except _HiddenError:
        return []


def _scalar(value: OnnxValue, dtype: type, name: str) -> OnnxValue:
    require(not isinstance(value, Container) and value.dtype == dtype, f"{name} has the wrong type")
    if value.sizes is not None and dtype is np.int64:
        return value.draft.sizes(value.sizes.reshape(()))
    return value.reshape()


@converts("Loop", table=LOOPS)
def loop(
    site: Site,
    count: OnnxValue | None = None,
    condition: OnnxValue | None = None,
    *initial: OnnxValue,
    body: Body,
) -> list[OnnxValue]:
    """Convert Loop. Like ONNX Runtime, it obeys the body's condition even with no `cond`."""
    draft, places = site.draft, range(len(initial))
    # A sequence that only grows is no part of the state, which each iteration would copy.
    growing = {
        at: x
        for at, x in enumerate(initial)
        if isinstance(x, TensorSequence) and only_appends(body.graph, 2 + at, 1 + at)
    }
    carried = [at for at in places if at not in growing]

    def step(number: OnnxValue, state: Sequence[OnnxValue]) -> Iteration:
        given = dict(zip(carried, state, strict=True))
        goes_on, *results = body(
            body.as_declared(0, number),
            body.as_declared(1, draft.constant(np.array(True))),
            *(given.get(at) or Listed(draft, initial[at].dtype, []) for at in places),
        )
        appended: list[Any] = [results[at] for at in growing]
        appended += map(one, results[len(initial) :])
        following = [results[at] for at in carried]
        return Iteration(following, appended, _scalar(goes_on, bool, "its body's condition"))

    state, appended, _ = repeat(
        draft,
        _scalar(count, np.int64, "M") if count else draft.sizes(_UNBOUNDED),
        [initial[at] for at in carried],
        step,
        condition and _scalar(condition, bool, "cond"),
    )
    finals = dict(zip(carried, state, strict=True))
    finals |= {
        at: chained(x, more) for (at, x), more in zip(growing.items(), appended, strict=False)
    }
    scanned = (stacked(draft, each, 0) for each in appended[len(growing) :])
    return [*(finals[at] for at in places), *scanned]


def _common_length(draft: Draft, sequences: Sequence[TensorSequence]) -> OnnxValue:
    for other in sequences[1:]:
        draft.rules.require_equal(other.length, sequences[0].length, "the length of an input")
    return draft.sizes(sequences[0].length)


def _reversed_if(x: OnnxValue, is_reversed: int, axis: int) -> OnnxValue:
    return typed_like(emit("reverse", x, axes=[axis]), x) if is_reversed else x


@converts("Scan", table=LOOPS)
def scan(
    site: Site,
    *inputs: OnnxValue,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[OnnxValue]:
    require(0 < num_scan_inputs <= len(inputs), f"num_scan_inputs is {num_scan_inputs}")
    require(not any(isinstance(x, Container) for x in inputs), "its inputs must be tensors")
    draft, states, sequences = site.draft, len(inputs) - num_scan_inputs, []
    for at, x in enumerate(inputs[states:]):
        axis = checked_axis(scan_input_axes[at] if scan_input_axes else 0, x.rank)
        is_reversed = scan_input_directions and scan_input_directions[at]
        sequences.append(Stacked(_reversed_if(moved_axis(x, axis, 0), bool(is_reversed), 0)))

    def step(number: OnnxValue, state: Sequence[OnnxValue]) -> Iteration:
        results = body(*state, *(each.at(number) for each in sequences))
        return Iteration(results[:states], [*map(one, results[states:])])

    state, appended, _ = repeat(draft, _common_length(draft, sequences), inputs[:states], step)
    results = list(state)
    for at, each in enumerate(appended):
        axis = scan_output_axes[at] if scan_output_axes else 0
        y, is_reversed = (
            stacked(draft, each, axis),
            scan_output_directions and scan_output_directions[at],
        )
        results.append(_reversed_if(y, bool(is_reversed), axis % y.rank))
    return results


@converts("Scan-8", table=LOOPS)
def scan_batches(
    site: Site,
    lengths: OnnxValue | None,
    *inputs: OnnxValue,
    body: Body,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[OnnxValue]:
    """Convert opset 8's Scan, whose tensors all start with a batch axis."""
    draft, states, steps = site.draft, len(inputs) - num_scan_inputs, inputs[-1].shape[1]
    batches = [Stacked(x) for x in inputs]
    if lengths:
        draft.rules.require_range(lengths, 0, steps, outside("a sequence's length"))

    def step(number: OnnxValue, _: Sequence[OnnxValue]) -> Iteration:
        length = size_in(Stacked(lengths).at(number)) if lengths else steps
        own = [each.at(number) for each in batches]
        own[states:] = (typed_like(x.narrow(0, 0, length), x) for x in own[states:])
        options = {"num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
        results = scan(site, *own, body=body, **options)  # type: ignore[arg-type]
        for at, y in enumerate(results[states:], states):
            zeros = [0] * y.rank
            results[at] = typed_like(pad_with(y, zeros, [steps - length, *zeros[1:]]), y)
        return Iteration([], [*map(one, results)])

    return [
        stacked(draft, x, 0) for x in repeat(draft, _common_length(draft, batches), [], step)[1]
    ]


@converts("SequenceMap", table=LOOPS)
def sequence_map(site: Site, *inputs: OnnxValue, body: Body) -> list[OnnxValue]:
    require(isinstance(inputs[0], TensorSequence), "its first input must be a sequence")
    count = _common_length(site.draft, [x for x in inputs if isinstance(x, TensorSequence)])
    if count.array is not None and not count.array:
        return [inputs[0]] * len(body.graph.output)

    def step(number: OnnxValue, _: Sequence[OnnxValue]) -> Iteration:
        elements = (x.at(number) if isinstance(x, TensorSequence) else x for x in inputs)
        return Iteration([], [*map(one, body(*elements))])

    return list(repeat(site.draft, count, [], step).appended)
