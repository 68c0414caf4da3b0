"""The device's memory budget, and the programs that give way to it. For the device thread only."""

from collections import OrderedDict
from collections.abc import Callable

from webnn_server.app.errors import BusyError
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.program import Program
from webnn_server.app.service.metrics import Metrics
from webnn_server.app.settings import Limits, flag


class Residency:
    """Keeps programs that can be loaded again, and drops the least recently used for room."""

    def __init__(self, device: Device, limits: Limits, metrics: Metrics) -> None:
        self._device, self._limits = device, limits
        self._programs: OrderedDict[str, Program] = OrderedDict()
        self._hits, self._misses, self._evictions = (
            metrics.cache.labels("graphs", event) for event in ("hit", "miss", "eviction")
        )
        metrics.gauge("device_bytes", "Live device memory.", lambda: device.live_bytes)
        metrics.gauge("loaded_graphs", "Stored graphs on the device.", self._programs.__len__)

    def __contains__(self, key: str) -> bool:
        return key in self._programs

    def get(self, key: str) -> Program | None:
        if program := self._programs.get(key):
            self._programs.move_to_end(key)
            self._hits.inc()
        return program

    def get_or_load(self, key: str, load: Callable[[], Program]) -> Program:
        if program := self.get(key):
            return program
        self._misses.inc()
        program = self._programs[key] = load()
        while not self._limits.may_cache([p.plan.host_bytes for p in self._programs.values()]):
            self._evict()
        return program

    def discard(self, key: str) -> None:
        if program := self._programs.pop(key, None):
            program.destroy()

    def make_room(self, size: int) -> None:
        """Call before allocating `size` bytes. Nothing is evicted unless that will suffice."""
        self._limits.require("max_device_bytes", size, "this needs {} bytes of device memory")
        limit = self._limits.max_device_bytes
        if self._device.live_bytes + size <= limit:
            return
        evictable = sum(program.plan.resident_bytes for program in self._programs.values())
        if self._device.live_bytes - evictable + size <= limit:
            while self._device.live_bytes + size > limit:
                self._evict()
            return
        raise BusyError(
            f"this needs {size:,} bytes of device memory, and open contexts hold too much of the "
            f"{limit:,} that there are ({flag('max_device_bytes')})"
        )

    def _evict(self) -> None:
        self.discard(next(iter(self._programs)))
        self._evictions.inc()
