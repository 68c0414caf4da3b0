"""Kernels that are lowered once and run many times."""

from collections.abc import Callable, Sequence

from webnn_server.ops.ir.arithmetic import add, copy, mul
from webnn_server.ops.ir.nodes import Computed, Loop, Position, Stage, Update, Value
from webnn_server.ops.ir.views import fill, narrow, reshape, stored
from webnn_server.ops.ir.writing import map_stage, reads_any, scatter_stage
from webnn_server.ops.sizes import is_multiple, same
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import round_up


def _variable(loop: Loop, initial: Value, shape: Shape | None = None) -> Value:
    """Return a buffer that is filled before the loop and read inside it.

    If `shape` is larger than `initial`, only its start is filled.
    """
    filled = Computed(initial.data_type, shape or initial.shape, [map_stage(initial)])
    filled.is_constant = False
    return Update(filled, [], loop)


def _results(loop: Loop, iteration: Value, updates: Sequence[Value]) -> list[Value]:
    """End each iteration by counting it, and return the updated values after the last."""
    one, first = fill(DataType.UINT32, 1), fill(DataType.UINT32, 0)
    counted = Update(iteration, [scatter_stage(one, first, "atomicAdd")], loop)
    return [Update(update, [], None, after=[*updates, counted]) for update in updates]


def repeat(
    count: int,
    initial: Sequence[Value],
    step: Callable[[Value, list[Value]], list[Value]],
    *,
    is_recorded: bool,
) -> list[Value]:
    """Return the state after `state = step(iteration, state)` for each iteration from 0 to `count`
    - 1.

    With `is_recorded`, a further result has the state's first part after every iteration.
    """
    loop = Loop(count)
    iteration = _variable(loop, fill(DataType.UINT32, 0))
    state = [_variable(loop, value) for value in initial]
    following = step(iteration, state)
    # A part of the state is overwritten only after all that needs its old value has run.
    for at, value in enumerate(following):
        if reads_any(value, state[: at + 1]):
            following[at] = stored(copy(value))
    updates = [
        Update(old, [map_stage(new)], loop) for old, new in zip(state, following, strict=True)
    ]
    if is_recorded:
        latest = updates[0]
        record = _variable(loop, fill(latest.data_type, 0, (count, *latest.shape)))
        places = add(Position(latest.shape), mul(iteration, latest.size))
        updates.append(Update(record, [scatter_stage(latest, places)], loop))
    return _results(loop, iteration, updates)


def fill_in_turns(
    count: int, data_type: DataType, shape: Shape, stage_for: Callable[[Value], Stage]
) -> Value:
    """Return the buffer that `stage_for(iteration)` writes to in each of `count` iterations."""
    if same(count, 1):
        return Computed(data_type, shape, [stage_for(fill(DataType.UINT32, 0))])
    loop = Loop(count)
    iteration = _variable(loop, fill(DataType.UINT32, 0))
    buffer = _variable(loop, fill(data_type, 0), shape)
    (result,) = _results(loop, iteration, [Update(buffer, [stage_for(iteration)], loop)])
    return result


def stack(count: int, step: Callable[[Value], Value]) -> Value:
    """Stack `step(iteration)` for each iteration from 0 to `count` - 1 along a new first axis."""
    loop = Loop(count)
    iteration = _variable(loop, fill(DataType.UINT32, 0))
    latest = step(iteration)
    stride = latest.size if is_multiple(latest.size, 4) else round_up(latest.size, 4)
    record = _variable(loop, fill(latest.data_type, 0), (count, stride))
    places = add(Position((stride,)), mul(iteration, stride))
    (rows,) = _results(loop, iteration, [Update(record, [map_stage(latest, places)], loop)])
    return reshape(narrow(rows, 1, 0, latest.size), (count, *latest.shape))
