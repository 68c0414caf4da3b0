"""Long work as short submits. For the device thread only.

A driver's watchdog resets a GPU that one submit holds for about 2 s, which ends every context.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from webnn_server.app.compiler.plan import Step
from webnn_server.app.runtime.bindings import Parameters, submit
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.native import Command, Dispatch
from webnn_server.app.runtime.timing import milliseconds
from webnn_server.ops.sizes import Evaluation
from webnn_server.shaders.kernel import MAX_GROUPS_PER_DIMENSION

ONE_SUBMIT_SECONDS = 0.25
SLICE_SECONDS = 0.1
MOST_DISPATCHES = 4096  # of one submit, since each takes time however little its work
# Work a second, until more has been measured. A software driver on one core does as much.
FIRST_RATE = 2e9
# How far one measurement is trusted: a grid's first workgroups may be its quickest.
_MOST_GROWTH = 8


T = TypeVar("T")
# Work that lets other jobs run wherever it yields. To yield a future is to wait for it.
Slices = Generator[Future[Any] | None, None, T]


class MemoryBudget(Protocol):
    """What grants device memory. `is_long` marks a job that will hold it across slices."""

    def has_room(self, size: int, *, is_long: bool = False) -> bool:
        """Tell whether `size` bytes may be allocated with no wait, and no eviction that costs."""

    def make_room(self, size: int, *, is_long: bool = False) -> Slices[None]:
        """Wait or evict until `size` bytes may be allocated, or raise."""

    def long_job(self, reserved_bytes: int = 0) -> AbstractContextManager[None]:
        """Mark work that holds memory across its slices, and keep `reserved_bytes` free for it."""


class Task(NamedTuple):
    """One dispatch, with the numbers that decide how it is cut into slices."""

    parameters: Parameters
    step: int  # its place in those
    shader: str
    work: int
    groups: int

    @classmethod
    def of(cls, parameters: Parameters, at: int, step: Step, evaluate: Evaluation) -> "Task":
        work, groups = evaluate(step.work), evaluate(step.kernel.groups)
        return cls(parameters, at, step.kernel.source, work, groups)


# A copy of a batch's rows takes no time to speak of, and with one group it is never cut.
COPY_TASK = Task(cast(Parameters, None), 0, "", 1, 1)


class _Slice(NamedTuple):
    """Some whole tasks, or some of the workgroups of one."""

    places: slice
    groups: range | None = None


class SubmitSlicer:
    """Cuts a plan's dispatches into short submits, by the measured speed of each shader."""

    def __init__(self, device: Device) -> None:
        self.most_in_one_submit = FIRST_RATE * ONE_SUBMIT_SECONDS
        self._device = device
        self._rates: dict[str, float] = defaultdict(lambda: FIRST_RATE)

    def run(
        self,
        tasks: Sequence[Task],
        commands: Sequence[Command],
        times: list[float] | None = None,
    ) -> Iterator[None]:
        """Run the tasks, and yield between slices. Each step's milliseconds go into `times`."""
        total = 0.0
        for places, groups in self._slices(tasks):
            if total:
                yield
            self._device.wait()  # or earlier work would be timed too
            started, part, share = perf_counter(), tasks[places], 1.0
            if groups is None:
                self._submit(part, commands[places], times)
            else:
                share = len(groups) / part[0].groups
                across = min(len(groups), MAX_GROUPS_PER_DIMENSION)
                pipeline, bind_group, _ = cast(Dispatch, commands[places.start])
                piece = pipeline, bind_group, (across, len(groups) // across)
                with part[0].parameters.starting_at(part[0].step, groups.start):
                    self._submit(part, [piece], times)
            self._device.wait()
            seconds = perf_counter() - started
            self._learn(part, share, seconds)
            total += seconds
        if total:
            growth = min(ONE_SUBMIT_SECONDS / total, _MOST_GROWTH)
            self.most_in_one_submit = growth * sum(task.work for task in tasks)

    def _submit(
        self, tasks: Sequence[Task], commands: Sequence[Command], times: list[float] | None
    ) -> None:
        if times is None:
            submit(self._device, commands)
            return
        dispatches = cast(Sequence[Dispatch], commands)  # a batch is never profiled
        for task, time in zip(tasks, milliseconds(self._device, dispatches), strict=True):
            times[task.step] += time

    def _seconds(self, task: Task) -> float:
        return task.work / self._rates[task.shader]

    def _slices(self, tasks: Sequence[Task]) -> Iterator[_Slice]:
        """Choose the slices one by one, each after the one before has been measured."""
        at = 0
        while at < len(tasks):
            end, seconds = at, 0.0
            while (
                end < min(len(tasks), at + MOST_DISPATCHES)
                and (seconds := seconds + self._seconds(tasks[end])) <= SLICE_SECONDS
            ):
                end += 1
            if end == at and tasks[at].groups > 1:
                yield from (_Slice(slice(at, at + 1), groups) for groups in self._pieces(tasks[at]))
            else:
                yield _Slice(slice(at, max(end, at + 1)))
            at = max(end, at + 1)

    def _pieces(self, task: Task) -> Iterator[range]:
        first = 0
        while first < task.groups:
            count = int(task.groups * SLICE_SECONDS / self._seconds(task)) + 1
            count = min(count, task.groups - first)
            if count > MAX_GROUPS_PER_DIMENSION:  # a surplus workgroup would do the next's work
                count -= count % MAX_GROUPS_PER_DIMENSION
            yield range(first, first + count)
            first += count

    def _learn(self, tasks: Sequence[Task], share: float, seconds: float) -> None:
        works: dict[str, float] = defaultdict(float)
        for task in tasks:
            works[task.shader] += task.work * share
        expected = sum(work / self._rates[shader] for shader, work in works.items())
        for shader, work in works.items():
            rate = self._rates[shader]
            if seconds > max(expected, SLICE_SECONDS):  # any of them may be the slow one
                self._rates[shader] = rate * expected / seconds
            else:
                self._rates[shader] = min(max(work / seconds, rate), rate * _MOST_GROWTH)
