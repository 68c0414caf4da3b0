"""Kernels that are lowered once and run many times."""

from collections.abc import Callable, Sequence

from webnn_server.ops.ir.arithmetic import add, copy, mul
from webnn_server.ops.ir.nodes import Computed, Loop, Position, Stage, Update, Value
from webnn_server.ops.ir.views import fill, narrow, reshape, stored
from webnn_server.ops.ir.writing import map_stage, reads_any, scatter_stage
from webnn_server.ops.sizes import is_multiple, same
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import round_up


def start_loop(count: int) -> Loop:
    """Return a new loop. Each iteration begins by counting itself."""
    loop, one = Loop(count), fill(DataType.UINT32, 1)
    counter = variable(loop, fill(DataType.UINT32, 2**32 - 1))  # which wraps to 0
    counting = scatter_stage(one, fill(DataType.UINT32, 0), "atomicAdd")
    loop.iteration = Update(counter, [counting], loop)
    return loop


def variable(loop: Loop, initial: Value, shape: Shape | None = None) -> Value:
    """Return a buffer that is filled before the loop and read inside it.

    If `shape` is larger than `initial`, only its start is filled.
    """
    filled = Computed(initial.data_type, shape or initial.shape, [map_stage(initial)])
    filled.is_constant = False
    return Update(filled, [], loop)


def _overwrite(loop: Loop, state: Sequence[Value], following: Sequence[Value]) -> list[Value]:
    # A part of the state is overwritten only after all that needs its old value has run.
    safe = [
        stored(copy(value)) if reads_any(value, state[: at + 1]) else value
        for at, value in enumerate(following)
    ]
    return [Update(old, [map_stage(new)], loop) for old, new in zip(state, safe, strict=True)]


def _after(updates: Sequence[Value]) -> list[Value]:
    """Return the updated buffers as they are after the last iteration."""
    return [Update(update, [], None, after=updates) for update in updates]


def _record(loop: Loop, latest: Value) -> Value:
    """Write a value to its iteration's row of a buffer. The rows are whole vec4s."""
    stride = latest.size if is_multiple(latest.size, 4) else round_up(latest.size, 4)
    record = variable(loop, fill(latest.data_type, 0), (loop.count, stride))
    places = add(Position((stride,)), mul(loop.iteration, stride))
    return Update(record, [map_stage(latest, places)], loop)


def end_loop(
    loop: Loop, state: Sequence[Value], following: Sequence[Value], recorded: Sequence[Value]
) -> list[Value]:
    """End each iteration by replacing the state's variables with `following`.

    Returns the last state, and then each of `recorded`, stacked over all iterations.
    """
    records = [_record(loop, latest) for latest in recorded]  # first, as they may read the state
    results = _after([*_overwrite(loop, state, following), *records])
    return results[: len(state)] + [
        reshape(narrow(rows, 1, 0, latest.size), (loop.count, *latest.shape))
        for rows, latest in zip(results[len(state) :], recorded, strict=True)
    ]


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
    loop = start_loop(count)
    state = [variable(loop, value) for value in initial]
    updates = _overwrite(loop, state, step(loop.iteration, state))
    if is_recorded:
        latest = updates[0]
        record = variable(loop, fill(latest.data_type, 0, (count, *latest.shape)))
        places = add(Position(latest.shape), mul(loop.iteration, latest.size))
        updates.append(Update(record, [scatter_stage(latest, places)], loop))
    return _after(updates)


def fill_in_turns(
    count: int, data_type: DataType, shape: Shape, stage_for: Callable[[Value], Stage]
) -> Value:
    """Return the buffer that `stage_for(iteration)` writes to in each of `count` iterations."""
    if same(count, 1):
        return Computed(data_type, shape, [stage_for(fill(DataType.UINT32, 0))])
    loop = start_loop(count)
    buffer = variable(loop, fill(data_type, 0), shape)
    return _after([Update(buffer, [stage_for(loop.iteration)], loop)])[0]


def stack(count: int, step: Callable[[Value], Value]) -> Value:
    """Stack `step(iteration)` for each iteration from 0 to `count` - 1 along a new first axis."""
    loop = start_loop(count)
    return end_loop(loop, [], [], [step(loop.iteration)])[0]
