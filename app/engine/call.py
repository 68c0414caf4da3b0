"""One run of a model, as data. Every way into the server makes these."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Protocol

import wgpu

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.model import Model
from webnn_server.app.graph.feeds import sizes_from_feeds
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.slices import Slices
from webnn_server.ops.sizes import Sizes
from webnn_server.ops.tensor import Descriptor


class OnDevice(Protocol):
    """A tensor whose elements are in a buffer of the device."""

    @property
    def buffer(self) -> wgpu.GPUBuffer: ...

    @property
    def descriptor(self) -> Descriptor: ...


DeviceTensors = Mapping[str, OnDevice]


@dataclass
class Spent:
    """What a call has run so far, in all its parts and iterations."""

    work: int = 0
    dispatches: int = 0
    multiplications: int = 0

    def add(self, plan: Plan) -> None:
        self.work += plan.work
        self.dispatches += plan.dispatches
        self.multiplications += plan.multiplications


@dataclass(eq=False)
class Call:
    """A model, its inputs and where each output goes. The scheduler's job knows the client.

    The hooks run on the device thread, and may refuse the call by raising.
    """

    model: Model
    sizes: Sizes
    feeds: Mapping[str, Tensor] = field(default_factory=dict)  # the inputs on the host
    inputs: DeviceTensors = field(default_factory=dict)  # and those on the device
    fetched: Collection[str] = ()  # the outputs to read back
    name: str = ""  # of a stored model, for the metrics
    is_profiled: bool = False
    # Before a plan that is new to the model is kept, and before any plan runs.
    admit_plan: Callable[[Plan], None] | None = None
    # Once the sizes of the fetched outputs are known, and before anything is allocated.
    admit_reply: Callable[[Mapping[str, Descriptor]], None] | None = None
    # Gives the tensors that take the outputs which stay on the device.
    place_outputs: Callable[[Plan], Slices[DeviceTensors]] | None = None
    spent: Spent = field(default_factory=Spent)  # a loop's iterations share their caller's

    results: dict[str, Tensor] = field(default_factory=dict, init=False)
    # The plan of each part that ran, with its steps' milliseconds if the call is profiled.
    parts: list[tuple[Plan, list[float]]] = field(default_factory=list, init=False)
    batch_size: int = field(default=1, init=False)  # the calls that ran together, with this one
    created_at: float = field(default_factory=monotonic, init=False)

    @classmethod
    def from_feeds(cls, model: Model, feeds: Mapping[str, Tensor], **fields: Any) -> "Call":
        """Make a call from inputs on the host. Unless `fields` say otherwise, it fetches all."""
        fields.setdefault("fetched", () if fields.get("is_profiled") else model.graph.outputs)
        return cls(model, sizes_from_feeds(feeds, model.graph), feeds, **fields)

    def profile_to_json(self, *, with_plans: bool = False) -> dict[str, Any]:
        parts = [plan.profile_to_json(times) for plan, times in self.parts]
        profile = {
            "kernels": [kernel for part in parts for kernel in part["kernels"]],
            "milliseconds": sum(part["milliseconds"] for part in parts),
        }
        return profile | ({"plans": [x.to_json() for x, _ in self.parts]} if with_plans else {})
