"""GRU, LSTM and RNN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import (
    DataDependentError,
    OnnxValue,
    concat,
    emit,
    emit_many,
    require,
)
from webnn_server.ops.sizes import is_fixed

_DIRECTIONS = {"forward": "forward", "reverse": "backward", "bidirectional": "both"}
_NOTE = "Sequences of equal length; the activations Relu, Sigmoid and Tanh; no `clip`."


def _all_have_length(lengths: OnnxValue, steps: int) -> bool:
    """Return whether every sequence has `steps` steps, seeing through a broadcast length."""
    while spread := lengths.arguments_of("expand") or lengths.arguments_of("cast"):
        lengths = spread["input"]
    if lengths.array is None and lengths.sizes is None:
        raise DataDependentError("its input sequence_lens must be the number of steps")
    return all(length == steps for length in lengths.elements())


@dataclass(frozen=True)
class _Network:
    """The inputs and options that GRU, LSTM and RNN share, with time as the first axis."""

    x: OnnxValue
    weights: OnnxValue
    recurrent: OnnxValue
    is_batch_first: bool
    options: dict[str, Any]

    @classmethod
    def read(
        cls,
        x: OnnxValue,
        weights: OnnxValue,
        recurrent: OnnxValue,
        biases: OnnxValue | None,
        lengths: OnnxValue | None,
        *,
        activations: Sequence[str] = (),
        direction: str = "forward",
        hidden_size: int = 0,
        layout: int = 0,
        **others: Any,
    ) -> "_Network":
        require(not others, f"the attribute {', '.join(others)} is not supported")
        x = x.transpose(1, 0, 2) if layout else x
        require(
            not lengths or _all_have_length(lengths, x.shape[0]), "its sequences differ in length"
        )
        names = [name.lower() for name in activations]
        each = names[: len(names) // weights.shape[0]]
        require(each * weights.shape[0] == names, "its directions have different activations")
        options: dict[str, Any] = {"direction": _DIRECTIONS[direction], "activations": each or None}
        if biases:
            half = weights.shape[1]
            options["bias"] = biases.narrow(1, 0, half)
            options["recurrent_bias"] = biases.narrow(1, half, half)
        return cls(x, weights, recurrent, bool(layout), options)

    def state(self, given: OnnxValue | None) -> OnnxValue | None:
        """Convert a state between ONNX's layout and WebNN's, in either direction."""
        return given.transpose(1, 0, 2) if given and self.is_batch_first else given

    def results(self, sequence: OnnxValue, *states: OnnxValue) -> list[OnnxValue]:
        if not self.is_batch_first:
            return [sequence, *states]
        return [sequence.transpose(2, 0, 1, 3), *(state.transpose(1, 0, 2) for state in states)]

    def run(self, name: str, count: int, **options: Any) -> list[OnnxValue]:
        steps = self.x.shape[0]
        named = steps if is_fixed(steps) else repr(steps)
        operands = self.x, self.weights, self.recurrent, named, self.recurrent.shape[2]
        options |= self.options
        *states, sequence = emit_many(name, count, *operands, return_sequence=True, **options)
        return self.results(sequence, *states)


@converts("GRU", note=_NOTE)
def gru(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    recurrent: OnnxValue,
    biases: OnnxValue | None = None,
    lengths: OnnxValue | None = None,
    hidden: OnnxValue | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[OnnxValue]:
    network = _Network.read(x, weights, recurrent, biases, lengths, **attributes)
    reset_after = bool(linear_before_reset)
    return network.run(
        "gru", 2, initial_hidden_state=network.state(hidden), reset_after=reset_after
    )


@converts("LSTM", note=f"{_NOTE} No peepholes or `input_forget`.")
def lstm(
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
    input_forget: int = 0,
    **attributes: Any,
) -> list[OnnxValue]:
    require(
        peepholes is None or (peepholes.array is not None and not peepholes.array.any()),
        "WebNN's output peephole sees the old cell state, and ONNX's the new one",
    )
    require(not input_forget, "the attribute input_forget is not supported")
    network = _Network.read(x, weights, recurrent, biases, lengths, **attributes)
    return network.run(
        "lstm",
        3,
        initial_hidden_state=network.state(hidden),
        initial_cell_state=network.state(cell),
    )


@converts("RNN", note=_NOTE)
def rnn(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    recurrent: OnnxValue,
    biases: OnnxValue | None = None,
    lengths: OnnxValue | None = None,
    hidden: OnnxValue | None = None,
    **attributes: Any,
) -> list[OnnxValue]:
    """Convert RNN by writing out its steps, since WebNN has no such operator."""
    network = _Network.read(x, weights, recurrent, biases, lengths, **attributes)
    options, (steps, batch, _) = network.options, network.x.shape
    activation = (options["activations"] or ["tanh"])[0]
    require(activation in ("relu", "sigmoid", "tanh"), f"{activation} is not supported")
    directions, size = weights.shape[:2]
    fed = emit("matmul", network.x.reshape(steps, 1, batch, -1), weights.transpose(0, 2, 1))
    if biases:
        fed += (options["bias"] + options["recurrent_bias"]).reshape(directions, 1, size)
    first = network.state(hidden) or x.full(0, (directions, batch, size))
    sequences, lasts = [], []
    for way in range(directions):
        state, states = first.narrow(0, way, 1).reshape(1, 1, batch, size), {}
        matrix = recurrent.narrow(0, way, 1).transpose(0, 2, 1)
        for step in range(steps)[:: -1 if way or options["direction"] == "backward" else 1]:
            total = fed.narrow(0, step, 1).narrow(1, way, 1) + emit("matmul", state, matrix)
            state = states[step] = emit(activation, total)
        sequences.append(concat((states[step] for step in range(steps)), 0))
        lasts.append(state.reshape(1, batch, size))
    return network.results(concat(sequences, 1), concat(lasts, 0))
