"""The course of one run of a loop, whether the device or the NumPy reference computes its body."""

from collections.abc import Mapping
from typing import Generic, Protocol, TypeVar

import numpy as np

from webnn_server.app.graph.inference import NO_BYTE_LIMIT, call_refusal, size_fault
from webnn_server.app.graph.model import Loop, Node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.loops import LoopStart
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import DataType, Descriptor


class Described(Protocol):
    @property
    def descriptor(self) -> Descriptor: ...


T = TypeVar("T", bound=Described)


def _state_on_host(loop: Loop, node: Node) -> set[str]:
    pairs = zip(loop.start.outputs[1:], node.listed("state"), strict=True)
    return {name for inner, name in pairs if inner in loop.body.readings}


def operands_on_host(loop: Loop) -> set[str]:
    """Return the operands of a loop that decide whether it runs, or a size in its body."""
    read = loop.body.readings.keys() & loop.captured
    return {*loop.controls, *read, *_state_on_host(loop, loop.start)}


def results_on_host(loop: Loop) -> set[str]:
    """Return the outputs of a loop's body that decide the same for the next iteration."""
    return {*loop.end.listed("condition"), *_state_on_host(loop, loop.end)}


def _number(value: object) -> int:
    assert isinstance(value, Tensor)
    return int(value.array.item())


class Iterations(Generic[T]):
    """Holds a loop's state, decides whether it goes on, and checks the shapes of its results.

    Those of `operands_on_host` and `results_on_host` must be given as `Tensor`s.
    """

    def __init__(
        self, loop: Loop, given: Mapping[str, T], max_tensor_bytes: int = NO_BYTE_LIMIT
    ) -> None:
        self._loop, self._max_tensor_bytes = loop, max_tensor_bytes
        self._captured = {name: given[name] for name in loop.captured}
        self.count, *condition = (_number(given[name]) for name in loop.controls)
        self.done, self._holds = 0, all(condition)
        self.state = [given[name] for name in loop.start.listed("state")]
        # What all iterations have given so far. Before the first, an unknown size counts as 0.
        self.rows = [
            x.with_shape((0, *(size if is_fixed(size) else 0 for size in x.shape[1:])))
            for x in map(loop.body.outputs.__getitem__, loop.end.listed("rows"))
        ]

    @property
    def goes_on(self) -> bool:
        return self._holds and self.done < self.count

    def inputs(self) -> dict[str, T | Tensor]:
        """Return the inputs of the body for the next iteration."""
        number = Tensor(DataType.INT64, np.array(self.done, np.int64))
        own: list[T | Tensor] = [number, *self.state]
        return {**self._captured, **dict(zip(self._loop.start.outputs, own, strict=True))}

    def advance(self, results: Mapping[str, T]) -> None:
        """Take the outputs of the body, and count the iteration."""
        start, end = self._loop.start.operator, self._loop.end
        assert isinstance(start, LoopStart)
        for at, name in enumerate(end.listed("state")):
            old, self.state[at] = self.state[at], results[name]
            self._require_alike(old.descriptor, results[name].descriptor, start.axes_of(at))
        for at, name in enumerate(end.listed("rows")):
            before, new = self.rows[at], results[name].descriptor
            if self.done:
                self._require_alike(before, new, (0,))
            joined = new.with_shape(replace_axis(new.shape, 0, before.shape[0] + new.shape[0]))
            if fault := size_fault(joined, self._max_tensor_bytes):
                raise self._refusal(f"its result {fault}")
            self.rows[at] = joined
        self._holds = all(_number(results[name]) for name in end.listed("condition"))
        self.done += 1

    def sizes(self) -> dict[str, int]:
        """Return the sizes that the finished loop has decided, by name."""
        results = [*(x.descriptor for x in self.state), *self.rows]
        return {self._loop.count_name: self.done} | {
            name: result.shape[axis]
            for result, names in zip(results, self._loop.size_names.values(), strict=True)
            for axis, name in names.items()
        }

    def _require_alike(self, old: Descriptor, new: Descriptor, free: tuple[int, ...]) -> None:
        for axis, (before, after) in enumerate(zip(old.shape, new.shape, strict=True)):
            if before != after and axis not in free:
                raise self._refusal(f"it gives {new}, whose axis {axis} was {before} before")

    def _refusal(self, reason: str) -> Exception:
        loop = self._loop
        return call_refusal(loop.end.operator, loop.place, reason, {"iteration": self.done})
