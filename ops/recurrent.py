"""gru, gruCell, lstm and lstmCell.

The input's share of every gate is one product for all steps. The steps of a small layer
then run inside one kernel. For any other, one step is lowered, and runs in a loop.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from pydantic.alias_generators import to_camel

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, call, mul, sub
from webnn_server.ops.ir.loops import repeat
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import fill, narrow, reshape, reverse, stored, take_along, transpose
from webnn_server.ops.ir.writing import concatenate
from webnn_server.ops.operator import FLOATS, Operand, Operator
from webnn_server.ops.parameters import Boolean, Dimension, Positive
from webnn_server.ops.schedules.contraction import matmul
from webnn_server.ops.schedules.recurrence import fits_a_workgroup, run_sequences
from webnn_server.ops.shapes import check_shape, require_equal
from webnn_server.ops.sizes import MAX_DIMENSION
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.target import Target

Activation = Literal["relu", "sigmoid", "tanh"]
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}
GateShares = Callable[[str], Value]  # gives the input's share of a gate, by its letter
CellFunction = Callable[[GateShares, list[Value]], list[Value]]


def _operands(**ranks: int) -> dict[str, Operand]:
    return {name: FLOATS.at_rank(rank).like("input") for name, rank in ranks.items()}


def _results(*ranks: int) -> dict[str, Operand]:
    return {f"output{index}": FLOATS.at_rank(rank) for index, rank in enumerate(ranks)}


def _plus(x: Value, other: Value | None) -> Value:
    return x if other is None else add(x, other)


def _pick(x: Value, index: int) -> Value:
    return reshape(narrow(x, 0, index, 1), x.shape[1:])


def _stacked(sides: Iterable[Value]) -> Value:
    """Stack each direction's [..., batch, hidden] into [..., direction, batch, hidden]."""
    parts = [reshape(x, (*x.shape[:-2], 1, *x.shape[-2:])) for x in sides]
    return concatenate(parts, parts[0].rank - 3) if len(parts) > 1 else parts[0]


class Cell(Operator):
    """One step of a recurrent network.

    Subclasses define the gates, and `Recurrence` repeats them.
    """

    states: ClassVar[tuple[str, ...]]

    hidden_size: Positive
    layout: str

    @property
    def has_one_product(self) -> bool:
        """Whether one product with the hidden state serves all the gates of a step."""
        return True

    def _check(
        self, batch: int, features: int, lead: Shape, given: Mapping[str, Descriptor]
    ) -> None:
        size = self.hidden_size
        gates, most = len(self.layout) * size, MAX_DIMENSION // (2 * len(self.layout))
        require(size <= most, "hiddenSize", f"hiddenSize is {size}; allowed: 1 to {most}")
        expected = {
            "weight": (gates, features),
            "recurrent_weight": (gates, size),
            "bias": (gates,),
            "recurrent_bias": (gates,),
            "peephole_weight": (3 * size,),
        }
        for name, operand in given.items():
            check_shape(to_camel(name), operand, lead + expected.get(name, (batch, size)))

    def _gate(self, x: Value, letter: str, layout: str | None = None) -> Value:
        start = (layout or self.layout).index(letter) * self.hidden_size
        return narrow(x, x.rank - 1, start, self.hidden_size)

    def _reference_gates(self, x: Array) -> dict[str, Array]:
        return dict(zip(self.layout, np.split(x, len(self.layout), -1), strict=True))

    def _lower_input_share(self, target: Target, input: Value, given: Mapping[str, Value]) -> Value:
        """Return all of the gates' sums that does not depend on the state."""
        share = _plus(matmul(target, input, transpose(given["weight"], (1, 0))), given.get("bias"))
        # A gru's reset gate may scale a part of its recurrent bias.
        is_lstm = len(self.states) == 2
        return stored(_plus(share, given.get("recurrent_bias") if is_lstm else None))

    def reference_step(
        self, x: Array, state: list[Array], given: Mapping[str, Array]
    ) -> list[Array]:
        raise NotImplementedError

    def lower_step(self, target: Target, given: Mapping[str, Value]) -> CellFunction:
        """Return a function from the input's share of the gates and the state to the next state."""
        raise NotImplementedError

    def _returned(self, state: list[Any]) -> Any:
        return state if self.returns_list else state[0]

    def infer(self, input: Descriptor, **given: Descriptor) -> Any:
        self._check(input.shape[0], input.shape[1], (), given)
        return self._returned([given[name] for name in self.states])

    def reference(self, input: Array, **given: Array) -> Any:
        return self._returned(self.reference_step(input, [given[s] for s in self.states], given))

    def lower(self, target: Target, input: Value, **given: Value) -> Any:
        share = self._lower_input_share(target, input, given)
        return self._returned(
            self.lower_step(target, given)(
                partial(self._gate, share), [given[s] for s in self.states]
            )
        )


class GruCell(Cell, name="gruCell"):
    positional: ClassVar[tuple[str, ...]] = (
        "input",
        "weight",
        "recurrentWeight",
        "hiddenState",
        "hiddenSize",
    )
    operands = _operands(
        input=2, weight=2, recurrentWeight=2, hiddenState=2, bias=1, recurrentBias=1
    )
    states = ("hidden_state",)

    reset_after: Boolean = True
    layout: Literal["zrn", "rzn"] = "zrn"
    activations: Annotated[tuple[Activation, ...], Field(min_length=2, max_length=2)] = (
        "sigmoid",
        "tanh",
    )

    @property
    def has_one_product(self) -> bool:
        return self.reset_after

    def reference_step(
        self, x: Array, state: list[Array], given: Mapping[str, Array]
    ) -> list[Array]:
        (hidden,), (f, g) = state, (_ACTIVATIONS[name] for name in self.activations)
        outer = self._reference_gates(x @ given["weight"].T + given.get("bias", 0))

        def inner(h: Array) -> dict[str, Array]:
            return self._reference_gates(
                h @ given["recurrent_weight"].T + given.get("recurrent_bias", 0)
            )

        z, r = (f(outer[letter] + inner(hidden)[letter]) for letter in "zr")
        n = g(outer["n"] + (r * inner(hidden)["n"] if self.reset_after else inner(r * hidden)["n"]))
        return [z * hidden + n * (1 - z)]

    def lower_step(self, target: Target, given: Mapping[str, Value]) -> CellFunction:
        f, g = self.activations
        weights, bias = transpose(given["recurrent_weight"], (1, 0)), given.get("recurrent_bias")
        new_weights = self._gate(weights, "n")
        if not self.reset_after:
            weights = narrow(weights, 1, 0, 2 * self.hidden_size)

        def biased(product: Value, letter: str) -> Value:
            return product if bias is None else add(product, self._gate(bias, letter))

        def step(outer: GateShares, state: list[Value]) -> list[Value]:
            (hidden,) = state
            inner = matmul(target, hidden, weights)
            z, r = (call(f, add(outer(k), biased(self._gate(inner, k), k))) for k in "zr")
            if self.reset_after:
                reset = mul(r, biased(self._gate(inner, "n"), "n"))
            else:
                reset = biased(matmul(target, mul(r, hidden), new_weights), "n")
            n = call(g, add(outer("n"), reset))
            return [add(mul(z, hidden), mul(n, sub(fill(DataType.FLOAT32, 1), z)))]

        return step


class LstmCell(Cell, name="lstmCell"):
    positional = (*GruCell.positional[:-1], "cellState", "hiddenSize")
    operands = {**GruCell.operands, **_operands(cellState=2, peepholeWeight=1)}
    results = _results(2, 2)
    returns_list = True
    states = ("hidden_state", "cell_state")

    layout: Literal["iofg", "ifgo"] = "iofg"
    activations: Annotated[tuple[Activation, ...], Field(min_length=3, max_length=3)] = (
        "sigmoid",
        "tanh",
        "tanh",
    )

    def reference_step(
        self, x: Array, state: list[Array], given: Mapping[str, Array]
    ) -> list[Array]:
        (hidden, cell), (f, g, h) = state, (_ACTIVATIONS[name] for name in self.activations)
        products = x @ given["weight"].T + hidden @ given["recurrent_weight"].T
        gates = self._reference_gates(
            products + given.get("bias", 0) + given.get("recurrent_bias", 0)
        )
        if "peephole_weight" in given:
            for letter, peephole in zip("iof", np.split(given["peephole_weight"], 3), strict=True):
                gates[letter] = gates[letter] + cell * peephole
        cell = f(gates["f"]) * cell + f(gates["i"]) * g(gates["g"])
        return [f(gates["o"]) * h(cell), cell]

    def lower_step(self, target: Target, given: Mapping[str, Value]) -> CellFunction:
        f, g, h = self.activations
        weights, peepholes = (
            transpose(given["recurrent_weight"], (1, 0)),
            given.get("peephole_weight"),
        )

        def step(outer: GateShares, state: list[Value]) -> list[Value]:
            hidden, cell = state
            inner = matmul(target, hidden, weights)

            def gate(letter: str) -> Value:
                total = add(outer(letter), self._gate(inner, letter))
                if letter == "g":
                    return call(g, total)
                peek = (
                    None if peepholes is None else mul(cell, self._gate(peepholes, letter, "iof"))
                )
                return call(f, _plus(total, peek))

            new_cell = stored(add(mul(gate("f"), cell), mul(gate("i"), gate("g"))))
            return [mul(gate("o"), call(h, new_cell)), new_cell]

        return step


class Recurrence(Cell):
    """A cell repeated over a sequence.

    Every operand but the input has a leading axis with one entry for each direction.
    """

    lowers_to_a_loop = True

    steps: Dimension  # a name leaves it to the input
    return_sequence: Boolean = False
    direction: Literal["forward", "backward", "both"] = "forward"
    if TYPE_CHECKING:  # the field is the cell's
        activations: tuple[Activation, ...]

    @property
    def _sides(self) -> list[bool]:
        """For each direction, whether it runs backward."""
        return {"forward": [False], "backward": [True], "both": [False, True]}[self.direction]

    def infer(self, input: Descriptor, **given: Descriptor) -> list[Descriptor]:
        steps, batch, features = input.shape
        require(self.steps != 0, "steps", "steps is 0; it must be 1 or more")
        if not isinstance(self.steps, str):
            require_equal(
                steps, self.steps, "steps", f"steps is {self.steps}; the input has {steps}"
            )
        self._check(batch, features, (len(self._sides),), given)
        state = input.with_shape((len(self._sides), batch, self.hidden_size))
        history = [input.with_shape((steps, *state.shape))] if self.return_sequence else []
        return [state] * len(self.states) + history

    def reference(self, input: Array, **given: Array) -> list[Array]:
        zeros = np.zeros((input.shape[1], self.hidden_size))
        history = np.empty((len(input), len(self._sides), *zeros.shape))
        finals = []
        for side, is_backward in enumerate(self._sides):
            own = {name: operand[side] for name, operand in given.items()}
            state = [own.get(f"initial_{name}", zeros) for name in self.states]
            for time in range(len(input))[:: -1 if is_backward else 1]:
                state = self.reference_step(input[time], state, own)
                history[time, side] = state[0]
            finals.append(state)
        return [*np.stack(finals, 1), *([history] if self.return_sequence else [])]

    def _in_a_loop(self, step: CellFunction, shares: Value, initial: list[Value]) -> list[Value]:
        def share_at(iteration: Value, letter: str) -> Value:
            # A gather with one reader is fused into it, which spares each step a dispatch.
            return take_along(self._gate(shares, letter), 0, iteration)

        return repeat(
            shares.shape[0],
            initial,
            lambda iteration, state: step(partial(share_at, iteration), state),
            is_recorded=self.return_sequence,
        )

    def _lower_side(
        self, target: Target, input: Value, given: Mapping[str, Value], is_backward: bool
    ) -> list[Value]:
        """Return the final state, and then the sequence if that is wanted."""
        flipped = [0] * is_backward
        shares = reverse(self._lower_input_share(target, input, given), flipped)
        zeros = fill(DataType.FLOAT32, 0, (input.shape[1], self.hidden_size))
        initial = [given.get(f"initial_{name}", zeros) for name in self.states]
        if self.has_one_product and fits_a_workgroup(target, *zeros.shape):
            results = run_sequences(
                shares,
                initial,
                given,
                layout=self.layout,
                activations=self.activations,
                is_recorded=self.return_sequence,
            )
        else:
            results = self._in_a_loop(self.lower_step(target, given), shares, initial)
        return [*results[:-1], reverse(results[-1], flipped * self.return_sequence)]

    def lower(self, target: Target, input: Value, **given: Value) -> list[Value]:
        sides = [
            self._lower_side(
                target, input, {n: _pick(x, at) for n, x in given.items()}, is_backward
            )
            for at, is_backward in enumerate(self._sides)
        ]
        return [_stacked(parts) for parts in zip(*sides, strict=True)]


class Gru(Recurrence, GruCell, name="gru"):
    positional = ("input", "weight", "recurrentWeight", "steps", "hiddenSize")
    operands = _operands(
        input=3, weight=3, recurrentWeight=3, bias=2, recurrentBias=2, initialHiddenState=3
    )
    results = _results(3, 4)
    returns_list = True

    layout: Literal["zrn", "rzn"] = "zrn"


class Lstm(Recurrence, LstmCell, name="lstm"):
    positional = Gru.positional
    operands = {**Gru.operands, **_operands(peepholeWeight=2, initialCellState=3)}
    results = _results(3, 3, 4)

    layout: Literal["iofg", "ifgo"] = "iofg"
