"""Packed constants, held once however many graphs use them. For the device thread only."""

from collections import Counter, OrderedDict, deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import wgpu

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.folding import fold
from webnn_server.app.runtime.slices import MemoryBudget, Slices

# Making a smaller one again costs less than the driver's bookkeeping for keeping it.
SMALLEST_KEPT = 16 << 10
REMEMBERED_OWNERS = 64


@dataclass(eq=False)
class Weight:
    content: bytes
    buffer: wgpu.GPUBuffer
    holders: int = 0
    # Those who have made it themselves.
    owners: deque[Hashable] = field(default_factory=lambda: deque(maxlen=REMEMBERED_OWNERS))
    is_kept: bool = False  # when nothing holds it


class Weights:
    """The pool of weights, by content.

    An owner is spared the work of making a weight only if it has made that weight before. Anyone
    else makes a copy, which is then dropped. So a load tells nothing of what other owners hold.
    """

    def __init__(self, device: Device, budget: MemoryBudget, most_idle: int) -> None:
        self.total_bytes = self.idle_bytes = 0
        self._device, self._budget, self._most_idle = device, budget, most_idle
        self._all: dict[bytes, Weight] = {}
        self._idle: OrderedDict[bytes, Weight] = OrderedDict()

    def acquire(
        self, plan: Plan, data: Mapping[str, Tensor], owner: Hashable, *, keep: bool
    ) -> Slices[dict[int, Weight]]:
        """Hold the plan's constants, until `release`. With `keep` they stay cached after that."""
        contents = {n: plan.buffers[n].content for n in plan.sizes_by_role["constant"]}
        held = {
            number: self._hold(weight)
            for number, content in contents.items()
            if (weight := self._all.get(content)) and owner in weight.owners
        }
        try:
            if wanted := contents.keys() - held.keys():
                yield from self._budget.make_room(peak := plan.bytes_to_make(wanted))
                given = {number: weight.buffer for number, weight in held.items()}
                with self._budget.long_job(peak):
                    made = yield from fold(self._device, plan, wanted, given, data)
                for number, buffer in made.items():
                    held[number] = self._hold(self._adopt(contents[number], buffer, owner))
        except BaseException:
            self.release(held.values())
            raise
        for weight in held.values():
            weight.is_kept |= keep and weight.buffer.size >= SMALLEST_KEPT
        return held

    def release(self, weights: Iterable[Weight]) -> None:
        for weight in weights:
            weight.holders -= 1
            if weight.holders:
                continue
            if weight.is_kept:
                self._idle[weight.content] = weight
                self.idle_bytes += weight.buffer.size
            else:
                self._destroy(weight)
        self.drop_idle(self.idle_bytes - self._most_idle)

    def drop_idle(self, size: int) -> None:
        """Free this many bytes if there are so many, the longest unused first."""
        left = self.idle_bytes - size
        while self._idle and self.idle_bytes > left:
            _, weight = self._idle.popitem(last=False)
            self.idle_bytes -= weight.buffer.size
            self._destroy(weight)

    @staticmethod
    def held_only_by(holdings: Iterable[Weight]) -> int:
        """Add up the bytes that releasing all these would leave unused."""
        return sum(w.buffer.size for w, count in Counter(holdings).items() if count == w.holders)

    def _hold(self, weight: Weight) -> Weight:
        if self._idle.pop(weight.content, None):
            self.idle_bytes -= weight.buffer.size
        weight.holders += 1
        return weight

    def _adopt(self, content: bytes, buffer: wgpu.GPUBuffer, owner: Hashable) -> Weight:
        if content in self._all:
            self._device.destroy_buffer(buffer)
        else:
            self._all[content] = Weight(content, buffer)
            self.total_bytes += buffer.size
        weight = self._all[content]
        weight.owners.append(owner)
        return weight

    def _destroy(self, weight: Weight) -> None:
        del self._all[weight.content]
        self.total_bytes -= weight.buffer.size
        self._device.destroy_buffer(weight.buffer)
