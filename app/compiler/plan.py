"""The plan that the compiler hands to the runtime: kernels, buffers and their sizes."""

import itertools
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from webnn_server.app.compiler.memory import Lifetime, peak_live_bytes
from webnn_server.app.compiler.sharing import BatchSplit
from webnn_server.app.compiler.verdict import PlannedRule, refusal_for
from webnn_server.app.graph.model import Cut
from webnn_server.ops.ir.nodes import Loop
from webnn_server.ops.sizes import Evaluation, Sizes, Trace, smaller
from webnn_server.ops.sizes.table import SizeTable, shape_key
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.kernel import Kernel

# Constants hold uploaded or folded data. Setup buffers are dropped once the folding is done.
Role = Literal["input", "output", "constant", "intermediate", "setup"]


@dataclass(frozen=True)
class Buffer:
    role: Role
    size: int
    constant: str | None = None  # the graph constant to upload into it
    content: bytes = b""  # of a constant: a digest that is the same wherever the bytes are


@dataclass(frozen=True)
class OperatorRef:
    index: int
    name: str
    label: str


@dataclass(frozen=True)
class Step:
    """One dispatch of a kernel, with the graph operators that it computes."""

    kernel: Kernel
    operators: tuple[OperatorRef, ...]
    work: int  # see `costs`
    multiplications: int
    loop: Loop | None = None  # the steps of one are neighbours

    @property
    def buffers(self) -> set[int]:
        return {binding.buffer for binding in self.kernel.writes + self.kernel.reads}


@dataclass(frozen=True)
class Port:
    """A graph input or output. `count_buffer` holds a size that the data decides."""

    descriptor: Descriptor
    buffer: int
    count_buffer: int | None = None


class _Stretch(NamedTuple):
    """Steps that follow each other, by their places."""

    places: list[int]
    times: int
    work: SizeTable[int]
    multiplications: SizeTable[int]
    dispatches: SizeTable[int]  # 0 for a step that is idle, or else 1


class _Tables(NamedTuple):
    """A plan's fields, arranged so that new sizes cost little however many layers it has."""

    buffers: dict[Role, SizeTable[int]]
    stretches: list[_Stretch]
    first_alike: dict[str, str]  # for each output, the first with its descriptor

    @classmethod
    def of(cls, plan: "Plan") -> "_Tables":
        buffers = {
            role: SizeTable({n: x.size for n, x in plan.buffers.items() if x.role == role})
            for role in get_args(Role)
        }
        stretches = []
        for loop, run in itertools.groupby(enumerate(plan.steps), lambda each: each[1].loop):
            work = {at: step.work for at, step in run}
            products = SizeTable({at: plan.steps[at].multiplications for at in work})
            times = loop.count if loop else 1
            busy = SizeTable({at: smaller(plan.steps[at].kernel.groups, 1) for at in work})
            stretches.append(_Stretch(list(work), times, SizeTable(work), products, busy))
        firsts: dict[Hashable, str] = {}
        first_alike = {
            name: firsts.setdefault((x.data_type, x.counted_axis, shape_key(x.shape)), name)
            for name, x in ((name, port.descriptor) for name, port in plan.outputs.items())
        }
        return cls(buffers, stretches, first_alike)


@dataclass(frozen=True, eq=False)
class Plan:
    """A compiled graph. `setup` runs once and folds the constants; `steps` run for each compute.

    The numbers in the fields may be expressions of named dimensions, which `evaluate` works out.
    The same plan at other sizes shares every field but that one. The methods give plain numbers.
    """

    buffers: Mapping[int, Buffer]
    setup: tuple[Step, ...]
    steps: tuple[Step, ...]
    shaders: tuple[Kernel, ...]  # one kernel for each
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    operands: Mapping[str, Descriptor]
    lifetimes: tuple[Lifetime, ...]
    host_bytes: int  # about what the plan and its executable take
    trace: Trace
    evaluate: Evaluation
    cut: Cut | None  # unless it gives the graph's outputs
    rules: tuple[PlannedRule, ...]  # those on data; a plan's guards cover those on sizes
    # Buffers with the role "output" that no port names. Every run must read them back.
    verdict_buffers: tuple[int, ...]
    split: BatchSplit | None  # of a batch's member
    # The caches that come in buffers with room, and the outputs that are appended there. Such an
    # output's port has the buffer of its input. The caller must supply that buffer.
    roomy_inputs: frozenset[str]
    appended_outputs: frozenset[str]

    def check_verdict(self, data: Mapping[int, NDArray[np.uint8]]) -> None:
        """Raise `InvalidError` if a run broke a rule. `data` has the bytes of `verdict_buffers`."""
        for number in self.verdict_buffers:
            if verdict := int(data[number][:8].view(np.int64)[0]):
                raise refusal_for(verdict, self.rules, self.evaluate)

    def at(self, sizes: Sizes) -> "Plan | None":
        """Return this plan at other sizes, or None if its guards do not hold there."""
        if not (evaluate := self.trace.at(sizes)):
            return None
        other = replace(self, evaluate=evaluate)
        vars(other)["_tables"] = self._tables
        return other

    @cached_property
    def _tables(self) -> _Tables:
        return _Tables.of(self)

    def described(self, descriptor: Descriptor) -> Descriptor:
        return replace(descriptor, shape=tuple(map(self.evaluate, descriptor.shape)))

    @cached_property
    def results(self) -> dict[str, Descriptor]:
        firsts = self._tables.first_alike
        distinct = {x: self.described(self.outputs[x].descriptor) for x in set(firsts.values())}
        return {name: distinct[first] for name, first in firsts.items()}

    @cached_property
    def ports(self) -> dict[str, Descriptor]:
        """The inputs and the outputs."""
        return {
            name: self.described(x.descriptor) for name, x in self.inputs.items()
        } | self.results

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The bytes of each buffer."""
        sizes: dict[int, int] = {}
        for of_role in self.sizes_by_role.values():
            sizes |= of_role
        return sizes

    @cached_property
    def sizes_by_role(self) -> dict[Role, dict[int, int]]:
        return {role: table.at(self.evaluate) for role, table in self._tables.buffers.items()}

    def bytes_of(self, *roles: Role) -> int:
        return sum(self._tables.buffers[role].total(self.evaluate) for role in roles)

    def setup_for(self, constants: Collection[int]) -> list[Step]:
        """Return the steps that make these constants, given all the others."""
        wanted, steps = set(constants), []
        for step in reversed(self.setup):
            if step.kernel.writes[0].buffer in wanted:
                wanted.update(n for n in step.buffers if self.buffers[n].role == "setup")
                steps.append(step)
        return steps[::-1]

    def bytes_to_make(self, constants: Collection[int]) -> int:
        """Return the most device memory that making these constants holds at once."""
        steps = self.setup_for(constants)
        last_use = {number: at for at, step in enumerate(steps) for number in step.buffers}
        live = self.sizes_by_role["constant"].keys() - constants
        held = peak = 0
        for at, step in enumerate(steps):
            held += sum(self.buffers[number].size for number in step.buffers - live)
            live |= step.buffers
            peak = max(peak, held)
            done = (self.buffers[number] for number in step.buffers if last_use[number] == at)
            held -= sum(buffer.size for buffer in done if buffer.role == "setup")
        return max(peak, sum(self.buffers[number].size for number in constants))

    @property
    def order(self) -> list[int]:
        """The place in `steps` of each dispatch."""
        return [at for x in self._tables.stretches for at in x.places * self.evaluate(x.times)]

    @cached_property
    def dispatches(self) -> int:
        evaluate = self.evaluate
        return sum(x.dispatches.total(evaluate) * evaluate(x.times) for x in self._tables.stretches)

    @cached_property
    def work(self) -> int:
        evaluate = self.evaluate
        return sum(x.work.total(evaluate) * evaluate(x.times) for x in self._tables.stretches)

    @cached_property
    def multiplications(self) -> int:
        evaluate, stretches = self.evaluate, self._tables.stretches
        return sum(x.multiplications.total(evaluate) * evaluate(x.times) for x in stretches)

    @property
    def peak_live_bytes(self) -> int:
        return peak_live_bytes(
            life._replace(size=self.evaluate(life.size)) for life in self.lifetimes
        )

    def _step_to_json(self, step: Step) -> dict[str, Any]:
        return {
            "name": step.kernel.name,
            "operators": [vars(operator) for operator in step.operators],
            "workgroups": self.evaluate(step.kernel.groups),
        } | ({"repeats": self.evaluate(step.loop.count)} if step.loop else {})

    def profile_to_json(self, milliseconds: Sequence[float]) -> dict[str, Any]:
        timed = zip(self.steps, milliseconds, strict=True)
        kernels = [{**self._step_to_json(step), "milliseconds": time} for step, time in timed]
        return {"kernels": kernels, "milliseconds": sum(milliseconds)}

    def to_json(self) -> dict[str, Any]:
        return {
            "kernels": [{**self._step_to_json(s), "wgsl": s.kernel.source} for s in self.steps],
            "foldedKernels": len(self.setup),
            "shaders": len({step.kernel.source for step in self.steps}),
            "estimatedWork": self.work,
            "operands": {name: self.described(d).to_json() for name, d in self.operands.items()},
            "memory": {
                "inputBytes": self.bytes_of("input"),
                "outputBytes": self.bytes_of("output"),
                "constantBytes": self.bytes_of("constant"),
                "intermediateBytes": self.bytes_of("intermediate"),
                "peakLiveBytes": self.peak_live_bytes,
            },
        } | ({"reads": self.cut.names} if self.cut else {})
