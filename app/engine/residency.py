"""The device's memory budget, and what gives way to it. For the device thread only."""

from collections import OrderedDict
from collections.abc import Callable

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.device_thread import DeviceThread
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.engine.turns import TurnTaking
from webnn_server.app.errors import BusyError
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.program import Program
from webnn_server.app.runtime.scratch import Scratch
from webnn_server.app.runtime.weights import Weights
from webnn_server.app.settings import Limits, flag


class Residency:
    """Unused weights give way first, then the scratch, then stored graphs by their last use."""

    def __init__(
        self, device: Device, thread: DeviceThread, limits: Limits, metrics: Metrics
    ) -> None:
        self._turns = TurnTaking(thread, self._fits)
        self.weights = Weights(device, self._turns, self.make_room, limits.max_device_bytes // 4)
        self.scratch = Scratch(device, self._make_room_now)
        self._device, self._limits = device, limits
        self._programs: OrderedDict[str, Program] = OrderedDict()
        self._hits, self._misses, self._evictions = (
            metrics.cache.labels("graphs", event) for event in ("hit", "miss", "eviction")
        )
        gauge = metrics.gauge
        gauge("device_bytes", "Live device memory.", lambda: device.live_bytes)
        gauge("weight_bytes", "Device memory of weights.", lambda: self.weights.total_bytes)
        gauge("unused_weight_bytes", "Weights that no graph uses.", lambda: self.weights.idle_bytes)
        gauge("scratch_bytes", "Device memory of intermediates.", lambda: self.scratch.total_bytes)
        gauge("loaded_graphs", "Stored graphs on the device.", self._programs.__len__)

    def __contains__(self, key: str) -> bool:
        return key in self._programs

    def has(self, key: str, plan: Plan) -> bool:
        """Any thread may ask."""
        return plan in self._programs.get(key, ())

    def bytes_by_graph(self) -> dict[str, int]:
        """Weights that several graphs share count for each of them, and the scratch for none."""
        return {
            key: each.own_bytes + sum(weight.buffer.size for weight in set(each.weights))
            for key, each in self._programs.items()
        }

    def new_program(self) -> Program:
        """It never gives way, and its holder must destroy it."""
        return Program(self._device, self.weights, self.scratch, self._turns)

    def get(self, key: str, plan: Plan) -> Program | None:
        if not self.has(key, plan):
            return None
        self._programs.move_to_end(key)
        self._hits.inc()
        return self._programs[key]

    def get_or_load(self, key: str, plan: Plan, load: Callable[[Program], None]) -> Program:
        if program := self.get(key, plan):
            return program
        self._misses.inc()
        program = self._programs.get(key) or self.new_program()
        load(program)
        if self._programs.get(key, program) is not program:  # loaded while this one had paused
            self.discard(key)
        self._programs[key] = program
        self._programs.move_to_end(key)
        while not self._limits.may_cache([each.host_bytes for each in self._programs.values()]):
            self._evict(next(iter(self._programs)))
        return program

    def discard(self, key: str) -> None:
        if program := self._programs.pop(key, None):
            program.destroy()

    def make_room(self, size: int) -> None:
        """Call before allocating `size` bytes. Other jobs may run meanwhile."""
        self._turns.await_room(size)
        self._make_room_now(size)

    def _make_room_now(self, size: int) -> None:
        """Nothing is evicted unless that will suffice."""
        self._limits.require("max_device_bytes", size, "this needs {} bytes of device memory")
        if not self._fits(size):
            raise BusyError(
                f"this needs {size:,} bytes of device memory, and open contexts hold too much of "
                f"the {self._limits.max_device_bytes:,} that there are ({flag('max_device_bytes')})"
            )
        if self._lacking(size) > self.weights.idle_bytes:
            self.scratch.clear()
            for key in self._evictable():
                if self._lacking(size) > self.weights.idle_bytes:
                    self._evict(key)
        self.weights.drop_idle(self._lacking(size))

    def _lacking(self, size: int) -> int:
        held = self._device.live_bytes + self._turns.promised_bytes
        return held + size - self._limits.max_device_bytes

    def _evictable(self) -> dict[str, Program]:
        return {key: each for key, each in self._programs.items() if not each.is_in_use}

    def _fits(self, size: int) -> bool:
        lacking = self._lacking(size) - self.weights.idle_bytes - self.scratch.total_bytes
        if lacking <= 0:
            return True
        stored = self._evictable().values()
        weights = self.weights.held_only_by(weight for each in stored for weight in each.weights)
        return lacking <= weights + sum(each.own_bytes for each in stored)

    def _evict(self, key: str) -> None:
        self.discard(key)
        self._evictions.inc()
