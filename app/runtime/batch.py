"""The order of a batch's work: the shared plan and the members' plans take turns.

In between, copies gather the members' rows into the shared plan's inputs, and scatter its outputs
back. For the device thread only.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.sharing import BatchSplit
from webnn_server.app.runtime.execution import Run, Stretch
from webnn_server.app.runtime.native import Copy
from webnn_server.ops.sizes import Trace


class DeadlockError(Exception):
    """Fusion has ordered the two plans so that each waits for the other."""


@dataclass
class _Segment:
    """The steps before `end`. They are the first to read `needs` and the last to write `gives`."""

    needs: set[str]
    end: int = 0
    gives: set[str] = field(default_factory=set)


_SEGMENTS: WeakKeyDictionary[Trace, list[_Segment]] = WeakKeyDictionary()


def _cut(plan: Plan, arriving: Mapping[int, str], leaving: Mapping[int, str]) -> list[_Segment]:
    """Cut a plan before each step that needs a further handoff. They are given by buffer."""
    segments, seen, givers = [_Segment(set())], set[str](), dict[str, _Segment]()
    for at, step in enumerate(plan.steps):
        starts_loop = step.loop and not (at and plan.steps[at - 1].loop is step.loop)
        steps = [x for x in plan.steps if x.loop is step.loop] if starts_loop else [step]
        if needs := {arriving[n] for x in steps for n in x.buffers if n in arriving} - seen:
            segments.append(_Segment(needs))
            seen |= needs
        segments[-1].end = at + 1
        givers |= {
            leaving[x.buffer]: segments[-1] for x in step.kernel.writes if x.buffer in leaving
        }
    for name, segment in givers.items():
        segment.gives.add(name)
    return segments


def _segments_of(plan: Plan) -> list[_Segment]:
    if plan.trace not in _SEGMENTS:
        inputs = {name: name for name in plan.inputs}
        if plan.split:
            inputs = {name: handoff.port for name, handoff in plan.split.received.items()}
        arriving = {plan.inputs[port].buffer: name for name, port in inputs.items()}
        leaving = {
            plan.outputs[x].buffer: x for x in (plan.split.sent if plan.split else plan.outputs)
        }
        _SEGMENTS[plan.trace] = _cut(plan, arriving, leaving)
    return _SEGMENTS[plan.trace]


class _Cursor:
    """How far one run has come."""

    def __init__(self, run: Run) -> None:
        self.given: set[str] = set()
        self._run, self._pending = run, _segments_of(run.plan)[::-1]
        self._order, self._place = run.plan.order, 0

    def advance(self, arrived: Set[str]) -> Stretch:
        """Take all the dispatches that need no handoff but those that have `arrived`."""
        start = self._place
        while self._pending and self._pending[-1].needs <= arrived:
            segment = self._pending.pop()
            self.given |= segment.gives
            self._place = bisect_left(self._order, segment.end, start)
        return Stretch(self._run, slice(start, self._place))


def _gather(shared: Run, members: Mapping[Run, BatchSplit], name: str) -> list[Copy]:
    target, offset, copies = shared.buffers[shared.plan.inputs[name].buffer], 0, []
    for run, split in members.items():
        size = run.plan.evaluate(split.sent[name].byte_length)
        copies.append(Copy(run.buffers[run.plan.outputs[name].buffer], 0, target, offset, size))
        offset += size
    return copies


def _scatter(shared: Run, members: Mapping[Run, BatchSplit], name: str) -> list[Copy]:
    source, offset, copies = shared.buffers[shared.plan.outputs[name].buffer], 0, []
    for run, split in members.items():
        port, byte_length = split.received[name]
        size = run.plan.evaluate(byte_length)
        copies.append(Copy(source, offset, run.buffers[run.plan.inputs[port].buffer], 0, size))
        offset += size
    return copies


def interleave(shared: Run, runs: Sequence[Run]) -> list[Stretch | list[Copy]]:
    """Order the work of a shared plan and its members, or raise `DeadlockError`."""
    members = {run: run.plan.split for run in runs if run.plan.split}
    cursors, shared_cursor = [_Cursor(run) for run in members], _Cursor(shared)
    gathered: set[str] = set()
    scattered: set[str] = set()
    schedule: list[Stretch | list[Copy]] = []
    while True:
        schedule += [cursor.advance(scattered) for cursor in cursors]
        if len(scattered) == len(shared.plan.outputs):
            return schedule
        sent = set.intersection(*(cursor.given for cursor in cursors)) - gathered
        schedule += [_gather(shared, members, name) for name in sent]
        gathered |= sent
        schedule.append(shared_cursor.advance(gathered))
        if not (made := shared_cursor.given - scattered):
            raise DeadlockError
        schedule += [_scatter(shared, members, name) for name in made]
        scattered |= made
