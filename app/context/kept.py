"""The tensors that one compute destroys and keeps, and caches that grow in place.

A cache that was kept by the step before moves to a buffer with room. From then on each step appends
to that buffer, and its output is a longer view of it. The older tensor stays valid as the shorter
view. For the device thread only.
"""

import math
from collections.abc import Mapping
from functools import partial

from webnn_server.app.compiler.caches import Cache, has_whole_words
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.frames import ProtocolError
from webnn_server.app.context.handles import ContextTensor, Handles
from webnn_server.app.engine.call import DeviceTensors
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import Model
from webnn_server.app.errors import BusyError, TooLargeError
from webnn_server.app.graph.overrides import unambiguous
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.runtime.tensor_buffer import Room, Storage, device_bytes
from webnn_server.ops.sizes import Sizes, foreseen
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.counting import round_up

Inputs = Mapping[str, ContextTensor]
_SPARE_ROWS = 64  # so that a short cache does not move every few steps
# Moving a cache takes one copy command for each index of its outer axes, such as batch and head.
_MOST_RUNS = 2048


class KeptOutputs:
    """Gives a compute's kept outputs their buffers, and carries out its `destroy`.

    A destroyed output passes its handle's charge, and its buffer if that fits, to the new output of
    the same name. So a decoder whose caches cannot grow in place alternates between two sets of
    buffers, whose bind groups stay cached.
    """

    def __init__(self, engine: Engine, handles: Handles, request: frames.Compute) -> None:
        self._engine, self._handles, self._keep = engine, handles, request.keep
        self._spent = {handle: handles.get(handle) for handle in request.destroy}
        self._made: list[int] = []
        self._pasts: dict[str, ContextTensor] = {}  # the caches that have room, by their outputs
        self._roomy: set[str] = set()  # their own names
        self._copied: set[str] = set()  # the outputs that failed to grow in place, now or earlier
        used = [request.graph, *(x for x in request.inputs.values() if isinstance(x, int))]
        if len(self._spent) < len(request.destroy):
            raise ProtocolError("a compute destroys one handle twice")
        if not self._spent.keys().isdisjoint(used):
            raise ProtocolError("a compute destroys a handle that it uses")
        if len(set(request.keep.values())) < len(request.keep):
            raise ProtocolError("a compute keeps two outputs under one handle")

    @property
    def is_growing(self) -> bool:
        return bool(self._pasts)

    def undo(self) -> None:
        """After a refusal, destroy what was to be destroyed, and keep nothing."""
        for handle in (*self._spent, *self._made):
            self._handles.destroy(handle)
        self._spent, self._made = {}, []

    def stop_growing(self, inputs: Inputs) -> Slices[None]:
        """Undo an attempt to grow in place, so that the compute can run again without it."""
        self.undo()
        self._copied.update(self._pasts)
        self._pasts, self._roomy = {}, set()
        yield from self._handles.make_dense(inputs.values())

    def arrange(self, model: Model, inputs: Inputs, sizes: Sizes) -> Slices[Sizes]:
        """Give room to the caches that can grow in place, and make all other inputs dense.

        Return the capacities, as further sizes for the call.
        """
        groups, lengths, sizes = model.plans.caches, {}, unambiguous(model.graph, sizes)
        if len(set(inputs.values())) == len(inputs):  # a tensor has only one layout
            lengths = {name: self._length_after(x, inputs, sizes) for name, x in groups.items()}
        growing = {name: groups[name] for name, length in lengths.items() if length}
        self._pasts = {x.present: inputs[x.past] for caches in growing.values() for x in caches}
        self._roomy = {x.past for caches in growing.values() for x in caches}
        for tensor in set(inputs.values()).difference(self._pasts.values()):
            if tensor.storage.room:
                yield from self._move(tensor, None)
        capacities: dict[str, int] = {}
        claimed: set[Storage] = set()
        for name, caches in growing.items():
            capacity = capacities[name] = self._capacity(caches, inputs, lengths[name])
            for cache in caches:
                tensor, room = inputs[cache.past], (cache.axis, capacity)
                storage = tensor.storage
                if storage.room != room or storage in claimed or self._is_continued(tensor, cache):
                    yield from self._move(tensor, Room(*room))
                claimed.add(tensor.storage)
                tensor.storage.used_rows = lengths[name]
        return capacities

    def place(self, plan: Plan) -> Slices[DeviceTensors]:
        """Destroy the spent handles, and return a tensor for each kept output."""
        handles, keep, results = self._handles, self._keep, plan.results
        assert self._roomy & plan.inputs.keys() == plan.roomy_inputs
        self._copied.update(self._pasts.keys() - plan.appended_outputs)
        shared = {name: self._pasts[name].storage for name in plan.appended_outputs}
        before = {
            x.output_name: (handle, x)
            for handle, x in self._spent.items()
            if isinstance(x, ContextTensor) and x.output_name in keep
        }
        outputs, reused, grown = {}, {}, set()
        for name, (handle, tensor) in before.items():
            if name in shared:
                handles.share(tensor, shared[name])
            elif (size := plan.sizes[plan.outputs[name].buffer]) > tensor.buffer.size:
                grown.add(name)
                continue
            elif tensor.storage.room or 2 * size < tensor.buffer.size:
                continue
            tensor.descriptor, tensor.error = results[name], None
            outputs[name], reused[handle] = tensor, keep[name]
        for handle in self._spent.keys() - reused.keys():
            handles.destroy(handle)
        self._spent, self._made = {}, list(reused)
        for handle in set(reused.values()) - reused.keys():
            handles.require_unused(handle)
        handles.rename(reused)
        self._made = list(reused.values())
        for name, handle in keep.items():
            if name not in outputs:
                handles.require_unused(handle)
                if name in shared:
                    outputs[name] = handles.add_view(handle, results[name], shared[name])
                else:
                    outputs[name] = yield from self._add(handle, results[name], name in grown)
                outputs[name].output_name = name
                self._made.append(handle)
            outputs[name].may_grow = name not in self._copied
        return outputs

    def _length_after(self, caches: tuple[Cache, ...], inputs: Inputs, sizes: Sizes) -> int:
        """Return the most rows that these caches will have, or 0 unless all can grow in place."""
        checked: set[tuple[int, int, int]] = set()  # a decoder's caches share a few descriptors
        longest = 0
        for past, present, axis, length in caches:
            tensor = inputs.get(past)
            # Any other tensor is likely to be replaced at every step, and would move each time.
            if not (tensor and tensor.output_name == present and present in self._keep):
                return 0
            if not tensor.may_grow:
                self._copied.update(cache.present for cache in caches)
                return 0
            if (key := (id(tensor.descriptor), axis, id(length))) not in checked:
                checked.add(key)
                rows = foreseen(length, sizes) or 0
                if not _can_grow(tensor.descriptor, axis, rows):
                    return 0
                longest = max(longest, rows)
        return longest

    def _capacity(self, caches: tuple[Cache, ...], inputs: Inputs, length: int) -> int:
        """Return the caches' present capacity if it suffices, or else a larger one."""
        room = inputs[caches[0].past].storage.room
        if room and length <= room.capacity <= 4 * length + _SPARE_ROWS:
            return room.capacity
        row_bytes = max(device_bytes(inputs[x.past].descriptor, Room(x.axis, 1)) for x in caches)
        # Never more than the two tensors that a copying step needs.
        wanted = min(length * 3 // 2 + _SPARE_ROWS, 2 * length - 1)
        return max(length, min(wanted, self._engine.max_tensor_bytes // row_bytes))

    def _is_continued(self, tensor: ContextTensor, cache: Cache) -> bool:
        """Return whether a longer tensor, which will live on, has the rows after this one's."""
        storage, rows = tensor.storage, tensor.descriptor.shape[cache.axis]
        if storage.used_rows == rows:
            return False
        others = storage.tensors.difference(self._spent.values())
        return any(x.descriptor.shape[cache.axis] > rows for x in others)

    def _move(self, tensor: ContextTensor, room: Room | None) -> Slices[None]:
        """Move a tensor to a new buffer. Spent tensors must not keep the old one alive."""
        for handle, spent in list(self._spent.items()):
            if isinstance(spent, ContextTensor) and spent.output_name == tensor.output_name:
                del self._spent[handle]
                self._handles.destroy(handle)
        if room and (own := tensor.storage.room) and own.axis != room.axis:
            yield from self._handles.move(tensor, None)
        yield from self._handles.move(tensor, room)

    def _add(self, handle: int, descriptor: Descriptor, is_growing: bool) -> Slices[ContextTensor]:
        """Create an output. One that grows with every call gets a margin, if there is room."""
        add = partial(self._handles.add_tensor, handle, descriptor, readable=True, writable=True)
        if is_growing:
            size, most = device_bytes(descriptor), self._engine.max_tensor_bytes // 16 * 16
            try:
                return (yield from add(max(size, min(round_up(size * 3 // 2, 16), most))))
            except (TooLargeError, BusyError):
                pass
        return (yield from add())


def _can_grow(descriptor: Descriptor, axis: int, rows: int) -> bool:
    return (
        descriptor.size > 0
        and descriptor.shape[axis] < rows
        and math.prod(descriptor.shape[:axis]) <= _MOST_RUNS
        and has_whole_words(descriptor, axis)
    )
