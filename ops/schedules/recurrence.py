"""Runs many steps of a small lstm or gru in one dispatch.

As separate kernels a step takes six dispatches, which cost more than a small layer's arithmetic.
"""

import math
from collections.abc import Mapping, Sequence

from webnn_server.ops.ir.arithmetic import add, call, copy, mul
from webnn_server.ops.ir.loops import fill_in_turns
from webnn_server.ops.ir.nodes import Position, Stage, StageInput, Value, packing_of
from webnn_server.ops.ir.views import fill, narrow, reshape, stored, take_along, transpose
from webnn_server.ops.sizes import is_fixed, larger, smaller
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

MOST_UNITS = 256  # a thread each, in the largest workgroup that WebGPU promises
# The steps of one dispatch. With up to 256 iterations each, they stay below Mesa 22's cap on loops.
STRETCH = 192
# Every sequence loads all the weights, where a matrix product would share them between its rows.
# That pays up to this many vec4s in a step, for each thread that it takes to occupy the device.
_LOADS_PER_BUSY_THREAD = 96


def fits_a_workgroup(target: Target, batch: int, units: int) -> bool:
    """Return whether `run_sequences` can take a layer, and is quicker than a loop of kernels."""
    most_loads = _LOADS_PER_BUSY_THREAD * target.busy_threads
    return units <= MOST_UNITS and batch <= most_loads // units**2


def _gates_last(x: Value, units: int) -> Value:
    """Turn [gates × units, ...] into [..., units, 4]. A third gate is repeated as the fourth."""
    gates = x.shape[0] // units
    by_gate = reshape(x, (gates, units, *x.shape[1:]))
    if gates < 4:
        by_gate = take_along(by_gate, 0, call("min", Position((4,)), gates - 1))
    return transpose(by_gate, range(by_gate.rank)[::-1])


def run_sequences(
    shares: Value,
    initial: Sequence[Value],
    given: Mapping[str, Value],
    *,
    layout: str,
    activations: Sequence[str],
    is_recorded: bool,
) -> list[Value]:
    """Return the final states and, with `is_recorded`, the hidden state after every step.

    `shares` is the input's share of the gates, as [steps, batch, gates × units]. `initial` is the
    hidden state, and for an lstm the cell state. An lstm's `shares` include both biases, and a gru
    must reset after its product.
    """
    steps, (batch, units), is_lstm = shares.shape[0], initial[0].shape, len(initial) == 2
    weight = given["recurrent_weight"]
    packed = packing_of(weight, stored(copy(_gates_last(weight, units))))
    reads = {"weights": StageInput(packed, as_vec4=True), "initial_hidden": StageInput(initial[0])}
    if is_lstm:
        reads["initial_cell"] = StageInput(initial[1])
    else:
        bias = given.get("recurrent_bias") or fill(DataType.FLOAT32, 0, (3 * units,))
        reads["bias"] = StageInput(_gates_last(bias, units), as_vec4=True)
    if peepholes := given.get("peephole_weight"):
        reads["peephole"] = StageInput(peepholes)
    stretch, workgroup_size = smaller(steps, STRETCH), round_up(units, 8)
    turns = larger(ceil_div(steps, STRETCH), 1)  # even with no steps, the states must be written

    def stage_for(turn: Value) -> Stage:
        first_step = mul(turn, STRETCH)
        is_whole = is_fixed(steps) and steps <= STRETCH
        times = call("min", add(Position((stretch,)), first_step), larger(steps - 1, 0))
        return Stage(
            "recurrence",
            threads=batch * workgroup_size,
            reads={
                "share": StageInput(shares if is_whole else take_along(shares, 0, times)),
                "first_step": StageInput(first_step),
                **reads,
            },
            stores="f32",
            parameters={
                "steps": steps,
                "stretch": stretch,
                "units": units,
                "state_size": batch * units,
            },
            constants={
                "layout": layout,
                "activations": tuple(activations),
                "is_lstm": is_lstm,
                "has_peepholes": peepholes is not None,
                "is_recorded": is_recorded,
                "at_once": math.gcd(units, 8),
                "reads_output": True,
            },
            workgroup_size=workgroup_size,
            reloads=stretch * batch * workgroup_size * units,
        )

    shape = (2 + steps if is_recorded else 2, batch, units)
    result = fill_in_turns(turns, DataType.FLOAT32, shape, stage_for)
    states = [reshape(narrow(result, 0, at, 1), (batch, units)) for at in range(len(initial))]
    return [*states, narrow(result, 0, 2, steps)] if is_recorded else states
