"""Kernels that are lowered once and run many times."""

from collections.abc import Callable, Collection, Sequence

from webnn_server.ops.ir.arithmetic import add, copy, mul
from webnn_server.ops.ir.nodes import Computed, Loop, Position, Update, Value
from webnn_server.ops.ir.views import fill, stored
from webnn_server.ops.ir.writing import map_stage, scatter_stage
from webnn_server.ops.tensor import DataType


def _variable(loop: Loop, initial: Value) -> Value:
    """Filled before the loop. Whatever reads it belongs to the loop."""
    filled = Computed(initial.data_type, initial.shape, [map_stage(initial)])
    filled.is_constant = False
    return Update(filled, [], loop)


def _reads(value: Value, variables: Collection[Value]) -> bool:
    """Whether the kernel that `value` is fused into would read one of these."""
    seen, pending = {value}, [value]
    while pending:
        if (each := pending.pop()) in variables:
            return True
        if not each.must_store:
            pending += set(each.inputs) - seen
            seen.update(each.inputs)
    return False


def repeat(
    count: int,
    initial: Sequence[Value],
    step: Callable[[Value, list[Value]], list[Value]],
    *,
    is_recorded: bool,
) -> list[Value]:
    """The state after `state = step(turn, state)` for each turn from 0 to `count` - 1.

    With `is_recorded`, a further result has the state's first part after every turn.
    """
    loop = Loop(count)
    turn = _variable(loop, fill(DataType.UINT32, 0))
    state = [_variable(loop, value) for value in initial]
    following = step(turn, state)
    # A part of the state is overwritten only after all that needs its old value has run.
    for at, value in enumerate(following):
        if _reads(value, state[: at + 1]):
            following[at] = stored(copy(value))
    updates = [
        Update(old, [map_stage(new)], loop) for old, new in zip(state, following, strict=True)
    ]
    if is_recorded:
        latest = updates[0]
        record = _variable(loop, fill(latest.data_type, 0, (count, *latest.shape)))
        places = add(Position(latest.shape), mul(turn, latest.size))
        updates.append(Update(record, [scatter_stage(latest, places)], loop))
    one = fill(DataType.UINT32, 1)
    updates.append(Update(turn, [scatter_stage(one, fill(DataType.UINT32, 0), "atomicAdd")], loop))
    return [Update(update, [], None, after=updates) for update in updates[:-1]]
