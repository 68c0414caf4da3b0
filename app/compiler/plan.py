"""What the compiler hands to the runtime."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.kernel import Kernel

# Constants hold uploaded or folded data. Setup buffers are dropped once the folding is done.
Role = Literal["input", "output", "constant", "intermediate", "setup"]
_STEP_BYTES = 12 << 10
_OPERAND_BYTES = 512


@dataclass(frozen=True)
class Buffer:
    role: Role
    size: int
    constant: str | None = None  # the graph constant to upload into it


@dataclass(frozen=True)
class OperatorRef:
    index: int
    name: str
    label: str


@dataclass(frozen=True)
class Step:
    kernel: Kernel
    operators: tuple[OperatorRef, ...]
    work: int  # roughly, in scalar operations

    @property
    def buffers(self) -> set[int]:
        return {binding.buffer for binding in self.kernel.writes + self.kernel.reads}

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.kernel.name,
            "operators": [vars(operator) for operator in self.operators],
            "workgroups": self.kernel.groups,
        }


@dataclass(frozen=True)
class Port:
    """A graph input or output. `count_buffer` holds a size that the data decides."""

    descriptor: Descriptor
    buffer: int
    count_buffer: int | None = None


@dataclass(frozen=True)
class Plan:
    """`setup` runs once and folds the constants; `steps` run for each compute."""

    buffers: Mapping[int, Buffer]
    setup: tuple[Step, ...]
    steps: tuple[Step, ...]
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    operands: Mapping[str, Descriptor]
    peak_live_bytes: int

    def bytes_of(self, role: Role) -> int:
        return sum(buffer.size for buffer in self.buffers.values() if buffer.role == role)

    @property
    def resident_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers.values() if buffer.role != "setup")

    @cached_property
    def load_bytes(self) -> int:
        """The most device memory held at once, the folding of constants included."""
        last_use = {number: at for at, step in enumerate(self.setup) for number in step.buffers}
        live: set[int] = set()
        held = peak = 0
        for at, step in enumerate(self.setup):
            held += sum(self.buffers[number].size for number in step.buffers - live)
            live |= step.buffers
            peak = max(peak, held)
            done = (self.buffers[number] for number in step.buffers if last_use[number] == at)
            held -= sum(buffer.size for buffer in done if buffer.role == "setup")
        return max(peak, self.resident_bytes)

    @cached_property
    def host_bytes(self) -> int:
        """About what the plan and its program take on the host. Names can be of any length."""
        steps = self.setup + self.steps
        labels = {operator.index: operator.label for step in steps for operator in step.operators}
        texts = (*self.operands, *labels.values(), *{step.kernel.source for step in steps})
        items = _STEP_BYTES * len(steps) + _OPERAND_BYTES * len(self.operands)
        return items + sum(map(sys.getsizeof, texts))

    @cached_property
    def work(self) -> int:
        return sum(step.work for step in self.steps)

    @property
    def setup_work(self) -> int:
        return sum(step.work for step in self.setup)

    def profile_to_json(self, milliseconds: Sequence[float]) -> dict[str, Any]:
        timed = zip(self.steps, milliseconds, strict=True)
        kernels = [{**step.to_json(), "milliseconds": time} for step, time in timed]
        return {"kernels": kernels, "milliseconds": sum(milliseconds)}

    def to_json(self) -> dict[str, Any]:
        return {
            "kernels": [{**step.to_json(), "wgsl": step.kernel.source} for step in self.steps],
            "foldedKernels": len(self.setup),
            "shaders": len({step.kernel.source for step in self.steps}),
            "estimatedWork": self.work,
            "operands": {name: d.to_json() for name, d in self.operands.items()},
            "memory": {
                "inputBytes": self.bytes_of("input"),
                "outputBytes": self.bytes_of("output"),
                "constantBytes": self.bytes_of("constant"),
                "intermediateBytes": self.bytes_of("intermediate"),
                "peakLiveBytes": self.peak_live_bytes,
            },
        }
