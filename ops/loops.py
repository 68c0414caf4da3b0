"""The extensions `loopStart` and `loopEnd`, which repeat the operators that stand between them.

They compute nothing themselves, and have no meaning alone, so they are not in `OPERATORS`.
"""

from collections.abc import Sequence
from dataclasses import replace

from webnn_server.ops.decisions import Branch
from webnn_server.ops.errors import require
from webnn_server.ops.ir.loops import end_loop, start_loop, variable
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import reshape
from webnn_server.ops.operator import ANY_OR_EXTENDED, SUMMABLE, Operand, Operator
from webnn_server.ops.parameters import UnsignedList
from webnn_server.ops.shapes import check_axes
from webnn_server.ops.tensor import DataType, Descriptor
from webnn_server.shaders.target import Target

_COUNT = Operand((DataType.INT64,)).at_rank(0)
_CONDITION = Branch.operands["condition"]
_STATE = replace(ANY_OR_EXTENDED, is_list=True)
# Rows are appended by copies between buffers, which move whole words.
ROW_TYPES = tuple(data_type for data_type in SUMMABLE.data_types if data_type.bits >= 32)


class LoopStart(Operator):
    """Starts a loop's body, and gives it the iteration's number and the state.

    The body runs at most `count` times, and never if `condition` is false. A size of the state may
    change only on the axes that `openAxes` lists for that value.
    """

    name = "loopStart"
    is_extension = returns_list = is_random = True  # each iteration gives other results
    positional = ("count",)
    operands = {"count": _COUNT, "condition": _CONDITION, "state": _STATE}

    open_axes: tuple[UnsignedList, ...] = ()

    def axes_of(self, at: int) -> UnsignedList:
        """Return the axes on which one value of the state may change its size."""
        return self.open_axes[at] if self.open_axes else ()

    def infer(
        self, count: Descriptor, state: Sequence[Descriptor] = (), **_: Descriptor
    ) -> list[Descriptor]:
        require(
            len(self.open_axes) in (0, len(state)),
            "openAxes",
            f"openAxes has {len(self.open_axes)} lists, and state {len(state)} values",
        )
        for axes, value in zip(self.open_axes, state, strict=False):
            check_axes(axes, value.rank)
        return [count, *state]


class LoopEnd(Operator):
    """Ends a loop's body, and gives the last state, then each of `rows` joined along axis 0.

    `iteration` is the first result of the `loopStart`. The loop stops once `condition` is false.
    """

    name = "loopEnd"
    is_extension = returns_list = True
    positional = ("iteration",)
    operands = {
        "iteration": _COUNT,
        "condition": _CONDITION,
        "state": _STATE,
        "rows": Operand(ROW_TYPES, min_rank=1, is_list=True),
    }

    def infer(
        self, state: Sequence[Descriptor] = (), rows: Sequence[Descriptor] = (), **_: Descriptor
    ) -> list[Descriptor]:
        require(bool(state or rows), None, "it needs a state or rows")
        return [*state, *rows]


class PlannedStart(Operator):
    """Replaces a `loopStart` whose iterations all run within one plan."""

    name = "loopStart"
    operands = {"state": _STATE}
    is_random = returns_list = True
    widens = False

    count: int

    def infer(self, state: Sequence[Descriptor]) -> list[Descriptor]:
        return [Descriptor(DataType.INT64, ()), *state]

    def lower(self, target: Target, state: Sequence[Value]) -> list[Value]:
        loop = start_loop(self.count)
        return [loop.iteration, *(variable(loop, initial) for initial in state)]


class PlannedEnd(Operator):
    """Replaces that loop's `loopEnd`. It takes the start's results, and keeps its rules alive."""

    name = "loopEnd"
    operands = dict.fromkeys(("started", "state", "rows", "rules"), _STATE)
    returns_list = True
    widens = False

    count: int

    def infer(self, **given: Sequence[Descriptor]) -> list[Descriptor]:
        for old, new in zip(given["started"][1:], given["state"], strict=True):
            require(old.shape == new.shape, "state", f"it gives {new}, where the state was {old}")
        rows = (x.with_shape((self.count * x.shape[0], *x.shape[1:])) for x in given["rows"])
        return [*given["started"][1:], *rows]

    def lower(self, target: Target, **given: Sequence[Value]) -> list[Value]:
        iteration, *state = given["started"]
        assert iteration.loop
        results = end_loop(iteration.loop, state, given["state"], given["rows"])
        joined = (
            reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])) for x in results[len(state) :]
        )
        return [*results[: len(state)], *joined]


LOOP_OPERATORS: dict[str, type[Operator]] = {kind.name: kind for kind in (LoopStart, LoopEnd)}
