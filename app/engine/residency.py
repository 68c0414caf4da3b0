"""The budget of device memory, and what is evicted to keep it. For the device thread only."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from webnn_server.app.engine.headroom import Headroom
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.errors import BusyError
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.program import Program
from webnn_server.app.runtime.scratch import Scratch
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.runtime.weights import Weights
from webnn_server.app.settings import Limits


class Residency:
    """Evicts unused weights first, then idle scratch, then stored models by their last use.

    If that is not enough, a job waits for the long jobs under way, which will free their memory.
    """

    def __init__(
        self, device: Device, limits: Limits, headroom: Headroom, metrics: Metrics
    ) -> None:
        self._limit = int(limits.max_device_bytes or 0)
        self.weights, self.scratch = Weights(device, self, self._limit // 4), Scratch(device, self)
        self._device, self._limits, self._headroom = device, limits, headroom
        self._stored: OrderedDict[Program, bool] = OrderedDict()
        self._long_jobs = self._reserved_bytes = 0
        self._waiting: list[object] = []
        self._evictions = metrics.cache.labels("graphs", "eviction")
        gauge = metrics.gauge
        gauge("device_bytes", "Live device memory.", lambda: device.live_bytes)
        gauge("weight_bytes", "Device memory of weights.", lambda: self.weights.total_bytes)
        gauge("unused_weight_bytes", "Weights that no graph uses.", lambda: self.weights.idle_bytes)
        gauge("scratch_bytes", "Device memory of intermediates.", lambda: self.scratch.total_bytes)
        gauge("loaded_graphs", "Stored graphs on the device.", self._count_listed)

    def new_program(self) -> Program:
        """Create an empty program. It is exempt from eviction until `mark_used` is told of it."""
        return Program(self._device, self.weights, self.scratch)

    def mark_used(self, program: Program, *, is_listed: bool = True) -> None:
        """Make a program the last to be evicted. Only a stored model's own `is_listed`."""
        self._stored[program] = is_listed
        self._stored.move_to_end(program)

    def unload(self, program: Program) -> None:
        self._stored.pop(program, None)
        program.unload()
        self.scratch.forget(program)

    def has_room(self, size: int, *, is_long: bool = False) -> bool:
        """Tell whether `size` bytes may be allocated now, dropping only unused weights for it."""
        if self._shortfall(size) > self.weights.idle_bytes or (is_long and self._waiting):
            return False
        self._evict_for(size)
        return True

    def make_room(self, size: int, *, is_long: bool = False) -> Slices[None]:
        """Free `size` bytes, or raise and evict nothing. Allocate them before the next `yield`."""
        self._limits.require("max_device_bytes", size, "this needs {} bytes of device memory")
        self._waiting.append(ticket := object())
        try:
            # Long jobs enter in order, or a stream of them could keep a larger one out for ever.
            while self._long_jobs and (
                (is_long and self._waiting[0] is not ticket) or not self._can_free(size)
            ):
                yield None  # look again after their next slices: any job may free memory
        finally:
            self._waiting.remove(ticket)
        if not self._can_free(size):
            raise BusyError(
                f"this needs {size:,} bytes of device memory, and open contexts hold too much of "
                f"the {self._limit:,} that there are (--max-device-bytes)"
            )
        self._evict_for(size)

    @contextmanager
    def long_job(self, reserved_bytes: int = 0) -> Iterator[None]:
        """Mark work that holds memory across its slices, and keep `reserved_bytes` free for it."""
        self._long_jobs += 1
        self._reserved_bytes += reserved_bytes
        try:
            yield
        finally:
            self._long_jobs -= 1
            self._reserved_bytes -= reserved_bytes

    def _count_listed(self) -> int:
        return sum(list(self._stored.values()))

    def _shortfall(self, size: int) -> int:
        return self._device.live_bytes + self._reserved_bytes + size - self._limit

    def _evictable(self) -> list[Program]:
        return [program for program in self._stored if not program.is_in_use]

    def _can_free(self, size: int) -> bool:
        shortfall = self._shortfall(size) - self.weights.idle_bytes - self.scratch.idle_bytes
        if shortfall <= 0:
            return True
        stored = self._evictable()
        weights = self.weights.held_only_by(weight for each in stored for weight in each.weights)
        return shortfall <= weights + sum(each.own_bytes for each in stored)

    def _evict_for(self, size: int) -> None:
        if self._shortfall(size) > self.weights.idle_bytes:
            self.scratch.clear()
            for program in self._evictable():
                if self._shortfall(size) > self.weights.idle_bytes:
                    self.unload(program)
                    self._evictions.inc()
        self.weights.drop_idle(self._shortfall(size))
        if self._device.adapter.uses_host_memory:
            self._device.reclaim()
            self._headroom.require_if_large(size)
