"""GRU, LSTM and RNN."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from webnn_server.app.importer.converters.indexing import positions, reverse_sequence
from webnn_server.app.importer.converters.recurrent_layers import Layer, read_activations
from webnn_server.app.importer.rules import outside
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, concat, emit, require, where
from webnn_server.ops.sizes import same

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_NOTE = (
    "With `clip`, or activations other than Relu, Sigmoid and Tanh, it runs as a "
    "[loop](graphs.md#loops)."
)


def _all_have_length(lengths: OnnxValue, steps: int) -> bool:
    """Return whether every sequence has `steps` steps, seeing through a broadcast length."""
    while spread := lengths.arguments_of("expand") or lengths.arguments_of("cast"):
        lengths = spread["input"]
    is_known = lengths.array is not None or lengths.sizes is not None
    return is_known and all(same(length, steps) for length in lengths.elements())


def _one_direction(
    site: Site, layer: Layer, lengths: OnnxValue | None, is_backward: bool
) -> list[OnnxValue]:
    """Run one direction, of which the backward one is a forward run over reversed sequences."""

    def in_order(x: OnnxValue, batch_axis: int) -> OnnxValue:
        if is_backward and lengths:
            return reverse_sequence(site, x, lengths, batch_axis=batch_axis)
        return emit("reverse", x, axes=[0]) if is_backward else x

    layer = replace(layer, x=in_order(layer.x, 1))
    if not lengths:
        sequence, *last = (
            layer.in_webnn("forward") if layer.is_in_webnn else layer.in_a_loop(site, None)
        )
        return [in_order(sequence, 2), *last]
    is_inside = positions(lengths, layer.x.shape, 0) < lengths.along(1, 3)
    can_keep_cell = [each.name for each in layer.activations] == ["sigmoid", "tanh", "tanh"]
    if layer.is_in_webnn and (layer.kind != "lstm" or can_keep_cell):
        sequence, *last = layer.up_to_lengths(lengths, is_inside)
    else:
        sequence, *last = layer.in_a_loop(site, is_inside)
    # As in ONNX Runtime, the padding gives zeros, and so do the states of an empty sequence.
    sequence = where(emit("unsqueeze", is_inside, [1]), in_order(sequence, 2), 0)
    return [sequence, *(where(lengths.along(1, 3) > 0, state, 0) for state in last)]


def _convert(
    kind: str,
    defaults: Sequence[str],
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    recurrent: OnnxValue,
    biases: OnnxValue | None = None,
    lengths: OnnxValue | None = None,
    hidden: OnnxValue | None = None,
    cell: OnnxValue | None = None,
    peepholes: OnnxValue | None = None,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[OnnxValue]:
    def swapped(tensor: Any) -> Any:
        return tensor.transpose(1, 0, 2) if tensor and layout else tensor

    sides, count = _DIRECTIONS[direction], len(defaults) * len(_DIRECTIONS[direction])
    names = list(activations or [*defaults] * len(sides))
    names = (
        names[:count] if kind == "rnn" else names
    )  # whose default is two, even for one direction
    require(len(names) == count, f"it has {len(names)} activations, not {count}")
    require(weights.shape[0] == len(sides), f"its weights are not those of a {direction} layer")
    if peepholes and peepholes.array is not None and not peepholes.array.any():
        peepholes = None
    layer = Layer(
        kind,
        *(swapped(x), weights, recurrent, biases, peepholes),
        [swapped(hidden), swapped(cell)][: 1 + (kind == "lstm")],
        read_activations(names, activation_alpha, activation_beta),
        *(clip, bool(linear_before_reset), bool(input_forget)),
    )
    steps, batch, _ = layer.x.shape
    if lengths and _all_have_length(lengths, steps):
        lengths = None
    if lengths:
        site.draft.rules.require_equal(lengths.size, batch, "the size of sequence_lens")
        site.draft.rules.require_range(lengths, 0, steps, outside("a sequence's length"))
    if layer.is_in_webnn and not lengths:
        ways = {"reverse": "backward", "bidirectional": "both"}
        sequence, *last = layer.in_webnn(ways.get(direction, direction))
    else:
        runs = [
            _one_direction(site, layer.one_direction(way), lengths, is_backward)
            for way, is_backward in enumerate(sides)
        ]
        sequence, *last = (concat(parts, parts[0].rank - 3) for parts in zip(*runs, strict=True))
    return [sequence.transpose(2, 0, 1, 3) if layout else sequence, *map(swapped, last)]


rnn = converts("RNN", note=_NOTE)(partial(_convert, "rnn", ["Tanh"]))
gru = converts("GRU", note=_NOTE)(partial(_convert, "gru", ["Sigmoid", "Tanh"]))
lstm = converts("LSTM", note=f"{_NOTE} It also does with peepholes or `input_forget`.")(
    partial(_convert, "lstm", ["Sigmoid", "Tanh", "Tanh"])
)
