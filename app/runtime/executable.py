"""One plan on the device, for all the sizes that it serves. For the device thread only."""

from collections.abc import Mapping

from webnn_server.app.compiler.plan import Plan, Role
from webnn_server.app.runtime.bindings import Bindings, Buffers
from webnn_server.app.runtime.device import Access, Device
from webnn_server.app.runtime.native import Dispatch
from webnn_server.app.runtime.scratch import Slot
from webnn_server.app.runtime.slices import SubmitSlicer
from webnn_server.app.runtime.weights import Weight

_ACCESS: dict[Role, Access] = {"intermediate": "device", "input": "write", "output": "read"}


class Executable:
    """A plan's parameters and bind groups. Its weights are pooled, and its other buffers lent."""

    def __init__(
        self, device: Device, plan: Plan, weights: Mapping[int, Weight], lane: int = 0
    ) -> None:
        self._lanes: dict[int, Executable] = {}
        self.weights, self._device = weights, device
        # Largest with largest, so that graphs which share the scratch waste the least.
        self.slots: dict[int, Slot] = {}
        for role, access in _ACCESS.items():
            sizes = plan.sizes_by_role[role]
            ranked = enumerate(sorted(sizes, key=sizes.__getitem__, reverse=True))
            self.slots |= {number: (access, (lane, rank)) for rank, number in ranked}
        lasting = {number: weight.buffer for number, weight in weights.items()}
        self._bindings = Bindings(device, [step.kernel for step in plan.steps], lasting)
        self.parameters, self.slicer = self._bindings.parameters, SubmitSlicer(device)

    @property
    def own_bytes(self) -> int:
        return int(self.parameters.buffer.size) * (1 + len(self._lanes))

    def in_lane(self, lane: int, plan: Plan) -> "Executable":
        """Return a copy with parameters and scratch of its own, for one member of a batch."""
        if lane and lane not in self._lanes:
            self._lanes[lane] = Executable(self._device, plan, self.weights, lane)
        return self._lanes[lane] if lane else self

    def dispatches(self, plan: Plan, lent: Buffers) -> list[Dispatch]:
        by_step = self._bindings.dispatches(lent, plan.evaluate)
        return [by_step[at] for at in plan.order]

    def destroy(self) -> None:
        for each in self, *self._lanes.values():
            self._device.destroy_buffer(each.parameters.buffer)
