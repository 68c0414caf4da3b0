"""Gathers and scatters. A negative index counts from the end; one out of range is clamped."""

import math
from collections.abc import Iterable

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, call, mul
from webnn_server.ops.ir.nodes import Computed, Position, Value
from webnn_server.ops.ir.views import fill, narrow, reshape, take, take_along
from webnn_server.ops.ir.writing import map_stage, scatter
from webnn_server.ops.operator import ANY, INDICES, Operator
from webnn_server.ops.parameters import Unsigned
from webnn_server.ops.shapes import check_axis, check_shape, replace_axis, require_equal
from webnn_server.ops.sizes import assume_equal, is_fixed, is_multiple
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.target import Target


def clamped_places(indices: Array, size: int) -> Array:
    wide = indices.astype(np.int64)
    return np.clip(np.where(wide < 0, wide + size, wide), 0, size - 1)


def place_of(indices: Value, size: int) -> Value:
    return call("place", indices, fill(DataType.UINT32, size), result=DataType.UINT32)


def _check_indexable(input: Descriptor, indices: Descriptor, axes: Iterable[int]) -> None:
    require(
        all(input.shape[axis] for axis in axes) or assume_equal(indices.size, 0),
        "input",
        f"input has shape {list(input.shape)}; an axis of size 0 cannot be indexed",
    )


class Gathering(Operator):
    positional = ("input", "indices")
    widens = False


class Gather(Gathering, name="gather"):
    operands = {"input": ANY.from_rank(1), "indices": INDICES}
    results = {"output": ANY}

    axis: Unsigned = 0

    def infer(self, input: Descriptor, indices: Descriptor) -> Descriptor:
        check_axis(self.axis, input.rank)
        _check_indexable(input, indices, [self.axis])
        return input.with_shape(replace_axis(input.shape, self.axis, *indices.shape))

    def reference(self, input: Array, indices: Array) -> Array:
        return np.take(input, clamped_places(indices, input.shape[self.axis]), self.axis)

    def lower(self, target: Target, input: Value, indices: Value) -> Value:
        return take_along(input, self.axis, place_of(indices, input.shape[self.axis]))


class GatherElements(Gathering, name="gatherElements"):
    operands = {"input": ANY.from_rank(1), "indices": INDICES.from_rank(1)}

    axis: Unsigned = 0

    def infer(self, input: Descriptor, indices: Descriptor) -> Descriptor:
        check_axis(self.axis, input.rank)
        require_equal(
            replace_axis(indices.shape, self.axis, 1) if self.axis < indices.rank else (),
            replace_axis(input.shape, self.axis, 1),
            "indices",
            f"indices has shape {list(indices.shape)}; except along axis {self.axis} it must "
            f"match the input's, {list(input.shape)}",
        )
        _check_indexable(input, indices, [self.axis])
        return input.with_shape(indices.shape)

    def reference(self, input: Array, indices: Array) -> Array:
        return np.take_along_axis(input, clamped_places(indices, input.shape[self.axis]), self.axis)

    def lower(self, target: Target, input: Value, indices: Value) -> Value:
        return take(input, indices.shape, {self.axis: place_of(indices, input.shape[self.axis])})


class GatherND(Gathering, name="gatherND"):
    operands = {"input": ANY.from_rank(1), "indices": INDICES.from_rank(1)}
    results = {"output": ANY}

    @staticmethod
    def _shape(input: Shape, indices: Shape) -> Shape:
        return indices[:-1] + input[indices[-1] :]

    def infer(self, input: Descriptor, indices: Descriptor) -> Descriptor:
        depth = indices.shape[-1]
        require(
            is_fixed(depth) and 1 <= depth <= input.rank,
            "indices",
            f"indices has a last dimension of {depth}; allowed: a fixed size from 1 to the rank, "
            f"{input.rank}",
        )
        _check_indexable(input, indices, range(depth))
        return input.with_shape(self._shape(input.shape, indices.shape))

    def reference(self, input: Array, indices: Array) -> Array:
        axes = range(indices.shape[-1])
        return input[tuple(clamped_places(indices[..., axis], input.shape[axis]) for axis in axes)]

    def lower(self, target: Target, input: Value, indices: Value) -> Value:
        depth = indices.shape[-1]
        rows = reshape(indices, (indices.size // depth, depth))
        # One place for all the axes, because each coordinate of a gather may take a binding.
        place = place_of(narrow(rows, 1, 0, 1), input.shape[0])
        for axis in range(1, depth):
            size = input.shape[axis]
            place = add(mul(place, size), place_of(narrow(rows, 1, axis, 1), size))
        slices = reshape(input, (math.prod(input.shape[:depth]), math.prod(input.shape[depth:])))
        taken = take_along(slices, 0, place)
        return reshape(taken, self._shape(input.shape, indices.shape))


class Scattering(Operator):
    """Writes to the places that the matching gather reads. Which duplicate wins is unspecified."""

    positional = ("input", "indices", "updates")
    widens = False

    def gather(self) -> GatherElements | GatherND:
        raise NotImplementedError

    def infer(self, input: Descriptor, indices: Descriptor, updates: Descriptor) -> Descriptor:
        check_shape("updates", updates, self.gather().infer(input, indices).shape)
        return input

    def reference(self, input: Array, indices: Array, updates: Array) -> Array:
        result = input.copy()
        places = np.arange(input.size).reshape(input.shape)
        np.put(result, self.gather().reference(places, indices), updates)
        return result

    def lower(self, target: Target, input: Value, indices: Value, updates: Value) -> Value:
        return scatter(input, self.gather().lower(target, Position(input.shape), indices), updates)


class ScatterElements(Scattering, name="scatterElements"):
    operands = {**GatherElements.operands, "updates": ANY.from_rank(1).like("input")}

    axis: Unsigned = 0

    def gather(self) -> GatherElements:
        return GatherElements(axis=self.axis)


class ScatterND(Scattering, name="scatterND"):
    operands = {**GatherND.operands, "updates": ANY.like("input")}

    def gather(self) -> GatherND:
        return GatherND()

    def lower(self, target: Target, input: Value, indices: Value, updates: Value) -> Value:
        if not (updates.size and is_multiple(math.prod(input.shape[indices.shape[-1] :]), 4)):
            return super().lower(target, input, indices, updates)
        # Slices of whole vec4s move four elements at a time, and narrow types stay packed.
        places = self.gather().lower(target, Position(input.shape), indices)
        stages = [map_stage(input), map_stage(updates, places)]
        return Computed(input.data_type, input.shape, stages)
