"""Decides which values are kept in memory.

Every other one is computed inside the kernel that reads it. If that kernel is element-wise and is
the only reader of a product, it becomes the product's epilogue, and the product is not stored.

A constant that would grow its data is never folded. It is computed in each kernel that reads it or,
failing that, into scratch on every compute. That is what keeps narrow weights narrow.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from webnn_server.app.compiler.costs import MAX_KERNEL_COST, compile_cost, instructions
from webnn_server.app.compiler.epilogues import Epilogue, find_epilogue, takes_from_pairs
from webnn_server.ops.ir.nodes import Computed, FunctionCall, Literal, Position, Value, View
from webnn_server.ops.sizes import is_fixed, quotient, typical
from webnn_server.shaders import library
from webnn_server.shaders.target import Target

MAX_KERNEL_NODES = 128
# A function this small, in an expression this small, is repeated rather than stored.
TRIVIAL_COST = 8
TRIVIAL_NODES = 32
TRIVIAL_EXPRESSION_COST = MAX_KERNEL_COST // 4
# Reading a value more than this many times over makes it worth storing.
MAX_REREADS = 2
# A step in decoding a weight costs at most this, and is repeated by every reader.
DECODING_COST = library.cost("mul_f32")
DECODING_BINDINGS = 2  # a scale and a zero point, beside the levels
# Kernels in which an expression runs once a thread, so that it may itself hold a loop.
LOOP_FREE_TEMPLATES = ("map", "scatter")


@dataclass(eq=False)
class _Budget:
    """What one kernel has used so far of its bindings, compile time and nodes."""

    bindings: int
    is_constant: bool
    allows_loops: bool
    cost: int
    nodes: int
    most_cost: int = MAX_KERNEL_COST
    mapped: Value | None = None  # the result, while the kernel is an element-wise one


class Fused(NamedTuple):
    """The values that get a buffer, each after all that it reads, and which are epilogues."""

    stored: list[Value]
    epilogues: dict[Value, Epilogue]


class _Bulk(NamedTuple):
    """The compile cost of an expression, and its number of nodes."""

    cost: int
    nodes: int


class _Use(NamedTuple):
    """One kernel reading a value in one order."""

    kernel: _Budget
    route: object
    is_repeated: bool


def _reachable(outputs: Iterable[Value]) -> list[Value]:
    seen, pending = set(outputs), list(outputs)
    while pending:
        for value in pending.pop().inputs:
            if value not in seen:
                seen.add(value)
                pending.append(value)
    return sorted(seen, key=lambda value: value.serial)


def _loops(value: Value) -> bool:
    return (
        isinstance(value, FunctionCall)
        and value.function is not None
        and library.loops(value.function)
    )


def _unfold(values: list[Value]) -> set[Value]:
    """Leave to each compute the growing constants that it reads, and all that is made of those."""
    readers = defaultdict(list)
    for value in values:
        for source in value.inputs:
            readers[source].append(value)
    unfolded = set()
    pending = [value for value in values if not value.is_constant]
    while pending:
        value = pending.pop()
        growing = (x for x in value.inputs if x.grows and (x.inputs or x.must_store))
        for other in (*growing, *readers[value]):
            if other.is_constant:
                other.is_constant = False
                unfolded.add(other)
                pending.append(other)
    return unfolded


def _repeats(view: View) -> bool:
    times = quotient(view.size, view.source.size) if view.source.size else None
    return not is_fixed(times) or typical(view.size) > MAX_REREADS * typical(view.source.size)


def _is_read_once(uses: set[_Use]) -> bool:
    """Return whether one kernel reads a value, and needs each element about once."""
    if len(uses) == 2 and len({use.kernel for use in uses}) == 1:
        return all(takes_from_pairs(use.route) for use in uses)
    return len(uses) == 1 and not any(use.is_repeated for use in uses)


class _Fuser:
    """Decides for each value, from the outputs backwards, whether it is fused or stored."""

    def __init__(self, values: list[Value], kept: Iterable[Value], target: Target) -> None:
        self.epilogues: dict[Value, Epilogue] = {}
        self._kept = set(kept)  # these take no epilogue
        self._target = target
        self._unfolded = _unfold(values)
        self._uses: dict[Value, set[_Use]] = defaultdict(set)
        self._trivial: dict[Value, _Bulk] = {}  # each expression that may be repeated
        self._bindings: dict[Value, int] = {}  # what reading a value takes, at most
        for value in values:
            bulk = self._bulk_with(value)
            if not value.must_store and self._is_trivial(value, bulk):
                self._trivial[value] = bulk
                self._bindings[value] = self._bindings_of(value.inputs)
            else:
                self._bindings[value] = target.segments(value.buffer_bytes)

    def _bulk_with(self, value: Value) -> _Bulk:
        """Return the bulk of a value together with the trivial expressions that it reads."""
        return self._bulk_of(value.inputs, _Bulk(compile_cost(value), 1))

    def _bulk_of(self, values: Iterable[Value], own: _Bulk) -> _Bulk:
        parts = [own, *(self._trivial[value] for value in values if value in self._trivial)]
        return _Bulk(sum(part.cost for part in parts), sum(part.nodes for part in parts))

    def _bindings_of(self, values: Iterable[Value]) -> int:
        return sum(self._bindings[value] for value in values)

    def _is_trivial(self, value: Value, bulk: _Bulk) -> bool:
        if value.must_fuse:
            return True
        if bulk.cost > TRIVIAL_EXPRESSION_COST:
            return False
        if isinstance(value, View):
            return not value.coordinates and bulk.nodes <= 2 * TRIVIAL_NODES
        if isinstance(value, FunctionCall):
            is_cheap = instructions(value) <= TRIVIAL_COST and bulk.nodes <= TRIVIAL_NODES
            # A function of constant data is folded instead. But a narrow tensor that fits the
            # bindings may not once it is widened, so fewer bindings always win.
            most = max(0 if value.is_constant else 1, self._target.segments(value.buffer_bytes) - 1)
            return is_cheap and self._bindings_of(value.inputs) <= most
        return isinstance(value, Literal | Position)

    def _claim_room(self, value: Value) -> bool:
        """Fuse a value into its only reader, or a decoding into all, if the kernels have room."""
        uses = self._uses[value]
        is_decoding = value in self._unfolded and instructions(value) <= DECODING_COST
        if value.must_store or not (_is_read_once(uses) or is_decoding):
            return False
        cost, nodes = self._bulk_with(value)
        bindings = self._bindings_of(value.inputs) - self._bindings[value]
        copies = Counter(use.kernel for use in uses)
        if any(
            value.is_constant != kernel.is_constant
            or (_loops(value) and not kernel.allows_loops)
            or kernel.cost + count * cost > kernel.most_cost
            or kernel.nodes + count * nodes > MAX_KERNEL_NODES
            or kernel.bindings + count * bindings > self._target.max_bindings
            for kernel, count in copies.items()
        ):
            return False
        for kernel, count in copies.items():
            kernel.cost += count * cost
            kernel.nodes += count * nodes
            kernel.bindings += count * bindings
            kernel.mapped = None if _loops(value) else kernel.mapped
        return True

    def _take_epilogue(self, value: Computed, uses: set[_Use], own: _Budget) -> bool:
        """Make the only kernel that reads a value the epilogue of its `own`, if the two fit."""
        readers = {use.kernel for use in uses}
        if len(readers) != 1 or value in self._kept or (reader := readers.pop()).mapped is None:
            return False
        epilogue = find_epilogue(value, reader.mapped, [use.route for use in uses])
        bindings = own.bindings + reader.bindings - 2 * self._bindings[value]
        # A narrow weight must still find room to be decoded in the kernel.
        reserved = DECODING_BINDINGS * any(
            source in self._unfolded and not source.must_fuse for source in value.inputs
        )
        if (
            epilogue is None
            or reader.cost > epilogue.stage.epilogue_cost
            or bindings + reserved > self._target.max_bindings
        ):
            return False
        self.epilogues[reader.mapped] = epilogue
        # The bindings that are left go to the product's own operands.
        own.bindings, reader.bindings = bindings, self._target.max_bindings
        reader.most_cost, reader.allows_loops = epilogue.stage.epilogue_cost, False
        reader.mapped = None
        return True

    def _start_kernel(self, result: Value, reads: Collection[Value], template: str) -> _Budget:
        bindings = self._target.segments(result.buffer_bytes) + self._bindings_of(reads)
        bulk = self._bulk_of(reads, _Bulk(compile_cost(result), 1))
        return _Budget(bindings, result.is_constant, template in LOOP_FREE_TEMPLATES, *bulk)

    def _pass_on(self, value: Value, uses: set[_Use]) -> None:
        if isinstance(value, View):
            step = value if value.coordinates else value.layout
            repeats = _repeats(value)
            self._uses[value.source].update(
                uses
                if value.is_reshape
                else (
                    _Use(k, (route, step), was_repeated or repeats)
                    for k, route, was_repeated in uses
                )
            )
        for source in value.inputs[1:] if isinstance(value, View) else value.inputs:
            self._uses[source].update(uses)

    def visit(self, value: Value) -> bool:
        """Decide on a value whose readers are all decided. True if it is stored."""
        is_fused = value in self._trivial or self._claim_room(value)
        uses = self._uses.pop(value, set())
        if isinstance(value, Computed):
            for stage in value.stages:
                kernel = self._start_kernel(
                    value, [r.value for r in stage.reads.values()], stage.template
                )
                if stage.second_output:
                    kernel.bindings += self._bindings[stage.second_output]
                is_fused = self._take_epilogue(value, uses, kernel)
                for name, read in stage.reads.items():
                    self._uses[read.value].add(_Use(kernel, name, False))
        elif is_fused:
            self._pass_on(value, uses)
        else:
            kernel = self._start_kernel(value, value.inputs, "map")
            kernel.mapped = None if _loops(value) else value
            self._pass_on(value, {_Use(kernel, None, False)})
        return not is_fused


def choose_stored(
    outputs: list[Value], target: Target, check_wanted: Callable[[], None], *, fuse: bool = True
) -> Fused:
    """Decide which values behind these outputs get a buffer. `fuse` allows epilogues."""
    values = _reachable(outputs)
    fuser = _Fuser(values, outputs if fuse else values, target)
    stored = []
    for value in reversed(values):
        check_wanted()
        if fuser.visit(value):
            stored.append(value)
    return Fused(stored[::-1], fuser.epilogues)
