"""One recurrent layer, as WebNN's `gru` or `lstm` where those can compute it, or else as a loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from webnn_server.app.importer.containers import Stacked
from webnn_server.app.importer.converters.sequences import stacked
from webnn_server.app.importer.repetition import Iteration, one, repeat
from webnn_server.app.importer.table import Site
from webnn_server.app.importer.values import OnnxValue, concat, emit, emit_many, require, where
from webnn_server.ops.sizes import is_fixed

_IN_WEBNN = ("relu", "sigmoid", "tanh")
# The other activations, with the defaults of the alpha and the beta that they take.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    "affine": (1, 0),
    "elu": (1,),
    "hardsigmoid": (0.2, 0.5),
    "leakyrelu": (0.01,),
    "scaledtanh": (1, 1),
    "softplus": (),
    "softsign": (),
    "thresholdedrelu": (1,),
}
_SATURATING = 60_000  # as a gate's input it outweighs all else, and float16 holds it


@dataclass(frozen=True)
class Activation:
    name: str
    parameters: tuple[float, ...] = ()

    def __call__(self, x: OnnxValue) -> OnnxValue:
        alpha, beta = (*self.parameters, 0, 0)[:2]
        match self.name:
            case "affine":
                return x * alpha + beta
            case "scaledtanh":
                return emit("tanh", x * beta) * alpha
            case "thresholdedrelu":
                return where(x > alpha, x, 0)
        name = {"hardsigmoid": "hardSigmoid", "leakyrelu": "leakyRelu"}.get(self.name, self.name)
        return emit(name, x, **dict(zip(("alpha", "beta"), self.parameters, strict=False)))


def read_activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Pair activations with their parameters. Only those that take one use one up."""
    given, activations = (iter(alphas), iter(betas)), []
    for name in map(str.lower, names):
        require(name in (*_IN_WEBNN, *_PARAMETERS), f"it has no activation {name}")
        activations.append(Activation(name, tuple(map(next, given, _PARAMETERS.get(name, ())))))
    return activations


@dataclass(frozen=True)
class Layer:
    """One or both directions of a layer, with time as the first axis of `x`.

    The other tensors start with an axis for the directions.
    """

    kind: str
    x: OnnxValue
    weights: OnnxValue
    recurrent: OnnxValue
    biases: OnnxValue | None
    peepholes: OnnxValue | None
    initial: Sequence[OnnxValue | None]  # the hidden state, and an LSTM's cell
    activations: Sequence[Activation]  # of all directions
    clip: float | None
    linear_before_reset: bool
    input_forget: bool

    @property
    def size(self) -> int:
        return self.recurrent.shape[2]

    @property
    def is_in_webnn(self) -> bool:
        """Whether WebNN's operators compute it. Their output peephole sees the old cell state."""
        names = [each.name for each in self.activations]
        first = names[: len(names) // self.weights.shape[0]]
        is_plain = self.clip is None and not (self.peepholes or self.input_forget)
        return is_plain and set(names) <= {*_IN_WEBNN} and names == first * self.weights.shape[0]

    def one_direction(self, way: int) -> "Layer":
        def own(x: Any) -> Any:
            return x and x.narrow(0, way, 1)

        count = len(self.activations) // self.weights.shape[0]
        tensors = ("weights", "recurrent", "biases", "peepholes")
        return replace(
            self,
            initial=[*map(own, self.initial)],
            activations=self.activations[way * count : (way + 1) * count],
            **{name: own(getattr(self, name)) for name in tensors},
        )

    def _as_gru(self) -> "Layer":
        """Spell an RNN as a GRU whose update gate is always 0, and whose reset gate always 1."""
        ways, size = self.weights.shape[0], self.size

        def with_gates(x: OnnxValue) -> OnnxValue:
            return emit("pad", x, [0, 2 * size, 0], [0, 0, 0])

        given = self.biases or self.x.full(0, (ways, 2 * size))
        gates = self.x.like(np.tile(np.repeat([0, 1], size), (ways, 1)))
        halves = (given.narrow(1, start, size) for start in (0, size))
        biases = concat([gates, next(halves), self.x.full(0, gates.shape), next(halves)], 1)
        return replace(
            self,
            kind="gru",
            weights=with_gates(self.weights),
            recurrent=with_gates(self.recurrent),
            biases=biases,
            activations=[Activation("relu"), self.activations[0]] * ways,
            linear_before_reset=True,
        )

    def in_webnn(self, direction: str) -> list[OnnxValue]:
        """Return the hidden state after every step, and then the last states."""
        if self.kind == "rnn":
            return self._as_gru().in_webnn(direction)
        (ways, half, _), steps = self.weights.shape, self.x.shape[0]
        names = [each.name for each in self.activations]
        states = "initial_hidden_state", "initial_cell_state"
        options: dict[str, Any] = dict(zip(states, self.initial, strict=False))
        if self.kind == "gru":
            options["reset_after"] = self.linear_before_reset
        *last, sequence = emit_many(
            self.kind,
            len(self.initial) + 1,
            *(self.x, self.weights, self.recurrent),
            *(steps if is_fixed(steps) else repr(steps), self.size),
            return_sequence=True,
            direction=direction,
            activations=names[: len(names) // ways],
            bias=self.biases and self.biases.narrow(1, 0, half),
            recurrent_bias=self.biases and self.biases.narrow(1, half, half),
            **options,
        )
        return [sequence, *last]

    def up_to_lengths(self, lengths: OnnxValue, is_inside: OnnxValue) -> list[OnnxValue]:
        """Run one direction forward in WebNN, and take the states at each sequence's end.

        WebNN gives no history of an LSTM's cell. So past the end, one more feature shuts the input
        gate and opens the forget gate, which keeps the cell as it is.
        """
        layer = replace(self, x=where(is_inside, self.x, 0))
        if self.kind == "lstm":
            gates = np.repeat([-_SATURATING, 0, _SATURATING, 0], self.size).reshape(1, -1, 1)
            is_past = emit("logicalNot", is_inside).cast(self.x.data_type)
            weights = concat([self.weights, self.x.like(gates)], 2)
            layer = replace(layer, x=concat([layer.x, is_past], 2), weights=weights)
        sequence, hidden, *cell = layer.in_webnn("forward")
        ends = (lengths - 1).reshape(1, 1, lengths.size, 1).expand((1, *hidden.shape))
        return [sequence, emit("gatherElements", sequence, ends).reshape(*hidden.shape), *cell]

    def in_a_loop(self, site: Site, is_inside: OnnxValue | None) -> list[OnnxValue]:
        """Run one direction forward, step by step. Past a sequence's end its states stay."""
        (steps, batch, _), gates = self.x.shape, self.weights.shape[1]
        fed = emit("matmul", self.x, self.weights.transpose(0, 2, 1))
        biases = self.biases or self.x.full(0, (1, 2 * gates))
        shares = Stacked(fed + biases.narrow(1, 0, gates))
        cell = _Cell(self, self.recurrent.transpose(0, 2, 1), biases.narrow(1, gates, gates))

        def step(time: OnnxValue, state: Sequence[OnnxValue]) -> Iteration:
            following = getattr(cell, self.kind)(shares.at(time), *state)
            if is_inside:
                following = [*map(partial(where, Stacked(is_inside).at(time)), following, state)]
            return Iteration(following, [one(following[0])])

        initial = [x or self.x.full(0, (1, batch, self.size)) for x in self.initial]
        last, (history,), _ = repeat(site.draft, site.draft.sizes(steps), initial, step)
        return [stacked(site.draft, history, 0), *last]


@dataclass(frozen=True)
class _Cell:
    """One step of each kind of layer, from the input's share of the gates to the next states."""

    layer: Layer
    recurrent: OnnxValue
    bias: OnnxValue

    def _gate(self, x: OnnxValue, at: int) -> OnnxValue:
        return x.narrow(x.rank - 1, at * self.layer.size, self.layer.size)

    def _activated(self, which: int, x: OnnxValue) -> OnnxValue:
        if (clip := self.layer.clip) is not None:
            x = emit("clamp", x, min_value=-clip, max_value=clip)
        return self.layer.activations[which](x)

    def _product(self, hidden: OnnxValue) -> OnnxValue:
        return emit("matmul", hidden, self.recurrent) + self.bias

    def rnn(self, share: OnnxValue, hidden: OnnxValue) -> list[OnnxValue]:
        return [self._activated(0, share + self._product(hidden))]

    def gru(self, share: OnnxValue, hidden: OnnxValue) -> list[OnnxValue]:
        product = self._product(hidden)
        update, reset = (self._activated(0, self._gate(share + product, at)) for at in (0, 1))
        if self.layer.linear_before_reset:
            inner = reset * self._gate(product, 2)
        else:
            inner = self._gate(self._product(reset * hidden), 2)
        new = self._activated(1, self._gate(share, 2) + inner)
        return [update * hidden + emit("sub", 1, update) * new]

    def lstm(self, share: OnnxValue, hidden: OnnxValue, cell: OnnxValue) -> list[OnnxValue]:
        sums, peepholes = share + self._product(hidden), self.layer.peepholes

        def gate(at: int, seen: OnnxValue) -> OnnxValue:
            total = self._gate(sums, at)
            return self._activated(
                0, total + seen * self._gate(peepholes, at) if peepholes else total
            )

        admit = gate(0, cell)
        keep = emit("sub", 1, admit) if self.layer.input_forget else gate(2, cell)
        cell = keep * cell + admit * self._activated(1, self._gate(sums, 3))
        return [gate(1, cell) * self.layer.activations[2](cell), cell]
