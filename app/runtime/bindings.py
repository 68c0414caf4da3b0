"""Bind groups, and the dispatches that use them. For the device thread only."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import wgpu
from cachetools import LRUCache

from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.native import Command, Dispatch, bind_group, encode
from webnn_server.ops.sizes import Evaluation, is_fixed
from webnn_server.shaders.counting import round_up
from webnn_server.shaders.kernel import Entropy, Kernel, grid

Buffers = Mapping[int, wgpu.GPUBuffer]
_BufferSet = tuple[wgpu.GPUBuffer, ...]
_UNIFORM_ALIGNMENT_WORDS = 64
# Enough for a caller that alternates between sets of tensors, as a decoder does with its caches.
_REMEMBERED_SETS = 4


def submit(device: Device, commands: Iterable[Command]) -> None:
    with device.commands() as encoder:
        encode(encoder, commands)


class Parameters:
    """The parameters and grids of some kernels. One uniform buffer holds all the parameters."""

    def __init__(self, device: Device, kernels: Sequence[Kernel]) -> None:
        self.grids: list[tuple[int, int]] = []
        self._open_grids: dict[int, list[int]] = defaultdict(list)  # the kernels of each expression
        for at, kernel in enumerate(kernels):
            self.grids.append(grid(kernel.groups) if is_fixed(kernel.groups) else (0, 0))
            if not is_fixed(kernel.groups):
                self._open_grids[kernel.groups].append(at)
        self._device, self._kernels = device, kernels
        lengths = [round_up(len(k.parameters), _UNIFORM_ALIGNMENT_WORDS) for k in kernels]
        self._starts = np.cumsum([0, *lengths]).tolist()
        self._words = np.zeros(max(self._starts[-1], 4), np.uint32)
        self._open: dict[int, int] = {}  # each expression, and its index among them
        places, indices = [], []
        self._drawn: list[int] = []
        for start, kernel in zip(self._starts, kernels, strict=False):
            for place, number in enumerate(kernel.parameters, start):
                if isinstance(number, Entropy):
                    self._drawn.append(place)
                elif is_fixed(number):
                    self._words[place] = number & 0xFFFFFFFF
                else:
                    places.append(place)
                    indices.append(self._open.setdefault(number, len(self._open)))
        self._open_places, self._open_indices = np.array(places, int), np.array(indices, int)
        usage = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        self.buffer = device.allocate(self._words.nbytes, usage)
        self._evaluated: Evaluation | None = None

    def set_sizes(self, evaluate: Evaluation) -> None:
        if self._evaluated and self._evaluated.sizes == evaluate.sizes and not self._drawn:
            return
        self._words[self._drawn] = np.frombuffer(os.urandom(4 * len(self._drawn)), np.uint32)
        numbers = np.array([evaluate(size) & 0xFFFFFFFF for size in self._open], np.uint32)
        self._words[self._open_places] = numbers[self._open_indices]
        self._device.write(self.buffer, self._words.data.cast("B"))
        for groups, kernels in self._open_grids.items():
            laid_out = grid(evaluate(groups))
            for at in kernels:
                self.grids[at] = laid_out
        self._evaluated = evaluate

    @contextmanager
    def starting_at(self, at: int, group: int) -> Iterator[None]:
        """Make a kernel number its workgroups from `group`, in what the block submits."""
        offset = 4 * (self._starts[at] + len(self._kernels[at].parameters) - 1)
        self._device.write(self.buffer, group.to_bytes(4, "little"), offset)
        try:
            yield
        finally:
            self._device.write(self.buffer, bytes(4), offset)

    def bind(self, at: int, buffers: Buffers) -> wgpu.GPUBindGroup:
        """Make a kernel's bind group. It binds all that it can, so that it serves every size."""
        kernel, (start, end) = self._kernels[at], self._starts[at : at + 2]
        ranges = [(self.buffer, 4 * start, 4 * (end - start))]
        for number, offset, most in kernel.writes + kernel.reads:
            ranges.append((buffers[number], offset, min(most, buffers[number].size - offset)))
        return bind_group(self._device.handle, self._device.pipelines.layout(kernel), ranges)


class Bindings:
    """Bind groups for some kernels, remembered by the buffers that vary from call to call.

    A group that holds a destroyed buffer is harmless, since no call can name that buffer again.
    """

    def __init__(self, device: Device, kernels: Sequence[Kernel], lasting: Buffers) -> None:
        self._pipelines, self._kernels = device.pipelines, kernels
        self._shaders = {kernel.source: kernel for kernel in kernels}
        self._sources, self._lasting = [kernel.source for kernel in kernels], lasting
        self._users: dict[int, list[int]] = defaultdict(list)
        for at, kernel in enumerate(kernels):
            for number in {b.buffer for b in kernel.writes + kernel.reads} - lasting.keys():
                self._users[number].append(at)
        self._groups: LRUCache[_BufferSet, list[wgpu.GPUBindGroup]] = LRUCache(_REMEMBERED_SETS)
        self._last: tuple[_BufferSet, list[wgpu.GPUBindGroup]] | None = None
        self.parameters = Parameters(device, kernels)

    def dispatches(self, varying: Buffers, evaluate: Evaluation) -> list[Dispatch]:
        self.parameters.set_sizes(evaluate)
        key = tuple(map(varying.__getitem__, self._users))
        if (groups := self._groups.get(key)) is None:
            groups = self._groups[key] = self._rebind(key, {**self._lasting, **varying})
        self._last = key, groups
        pipelines = {source: self._pipelines.get(each) for source, each in self._shaders.items()}
        by_kernel = map(pipelines.__getitem__, self._sources)
        return list(zip(by_kernel, groups, self.parameters.grids, strict=True))

    def _rebind(self, key: _BufferSet, buffers: Buffers) -> list[wgpu.GPUBindGroup]:
        """Make new groups for the kernels whose buffers differ from the last call's."""
        bind = self.parameters.bind
        if not self._last:
            return [bind(at, buffers) for at in range(len(self._kernels))]
        last, groups = self._last
        changes = zip(self._users.values(), last, key, strict=True)
        stale = {at for users, old, new in changes if old is not new for at in users}
        return [bind(at, buffers) if at in stale else group for at, group in enumerate(groups)]
