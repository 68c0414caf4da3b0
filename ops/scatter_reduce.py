"""The extension `scatterReduce`. It sorts the updates by place, so every run gives the same bits
and no number of updates to one place is slow, as they would be with atomics."""

import math
from typing import Literal

import numpy as np

from webnn_server.ops.indexing import ScatterND
from webnn_server.ops.ir.arithmetic import call, choose, test
from webnn_server.ops.ir.nodes import Position, Value
from webnn_server.ops.ir.views import fill, reshape, stored, take_along
from webnn_server.ops.ir.writing import scatter
from webnn_server.ops.schedules.reduction import reduce_runs
from webnn_server.ops.schedules.sorting import order_of
from webnn_server.ops.tensor import Array, DataType
from webnn_server.shaders.target import Target

_FORMULAS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


class ScatterReduce(ScatterND, name="scatterReduce"):
    """Scatters as `scatterND` does, but combines each element with all the updates to its place."""

    is_extension = widens = True

    reduction: Literal["add", "mul", "max", "min"] = "add"

    def reference(self, input: Array, indices: Array, updates: Array) -> Array:
        result = input.flatten()
        places = self.gather().reference(np.arange(input.size).reshape(input.shape), indices)
        _FORMULAS[self.reduction].at(result, np.ravel(places), updates.ravel())
        return result.reshape(input.shape)

    def lower(self, target: Target, input: Value, indices: Value, updates: Value) -> Value:
        if not updates.size:
            return input
        depth = indices.shape[-1]
        slots, inner = Position(input.shape[:depth]), math.prod(input.shape[depth:])
        count = math.prod(indices.shape[:-1])
        places = stored(reshape(self.gather().lower(target, slots, indices), (1, count)))
        order = reshape(order_of(target, places, below=slots.size), (count,))
        keys = stored(take_along(reshape(places, (count,)), 0, order))
        in_order = take_along(reshape(updates, (count, inner)), 0, order)
        totals = reduce_runs(self.reduction, in_order, keys)
        unmet = fill(DataType.UINT32, count, (slots.size,))
        firsts = scatter(unmet, keys, Position((count,)), "atomicMin")
        base = reshape(input, (slots.size, inner))
        merged = call(self.reduction, base, take_along(totals, 0, call("min", firsts, count - 1)))
        is_met = reshape(test("less", firsts, count), (slots.size, 1))
        return reshape(choose(is_met, merged, base), input.shape)
