"""Compiles a graph into a plan: it lowers, fuses, writes the kernels and shares the buffers."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from webnn_server.app.compiler.appending import plan_growth
from webnn_server.app.compiler.caches import find_caches, growing_lengths
from webnn_server.app.compiler.contents import with_contents
from webnn_server.app.compiler.costs import work_of
from webnn_server.app.compiler.epilogues import Epilogue
from webnn_server.app.compiler.expressions import ExpressionWriter
from webnn_server.app.compiler.fusion import LOOP_FREE_TEMPLATES, choose_stored
from webnn_server.app.compiler.lowering import Lowered, lower, past_capacity
from webnn_server.app.compiler.memory import Lifetime, share_buffers
from webnn_server.app.compiler.patterns import Recognised, recognise
from webnn_server.app.compiler.plan import Buffer, OperatorRef, Plan, Port, Role, Step
from webnn_server.app.compiler.sharing import split_for_batching
from webnn_server.app.compiler.slicing import with_slices_moved_up
from webnn_server.app.errors import TooLargeError
from webnn_server.app.graph.inference import NO_BYTE_LIMIT, require_results_fit, traced
from webnn_server.app.graph.model import Graph, Node
from webnn_server.ops.ir.nodes import Computed, Source, Stage, Update, Value
from webnn_server.ops.ir.writing import map_stage
from webnn_server.ops.sizes import (
    Size,
    Sizes,
    Trace,
    current,
    is_below,
    is_fixed,
    larger,
    same,
    smaller,
    typical,
)
from webnn_server.shaders.kernel import Binding, Kernel, KernelWriter
from webnn_server.shaders.target import Target

# Sizes written into a shader make it faster, but it is then shared less. That pays only for
# kernels of this many elements, and only for so many shaders.
LARGE_STEP = 1 << 15
LARGE_SETUP = 1 << 22
MAX_SPECIALISED_SHADERS = 256
# The compiler's own time and memory grow with the primitives that a graph lowers to.
MAX_VALUES = 1_000_000
MAX_ALIGNED_SIZES = 2
LEAST_ALIGNED_PART = 1 / 32  # of the elements in operands that vary
_STEP_BYTES = 12 << 10
_OPERAND_BYTES = 512
Covered = Mapping[int, set[int]]


def _stages(value: Value) -> tuple[Stage, ...]:
    if isinstance(value, Computed):
        return value.stages
    return () if isinstance(value, Source) or not value.size else (map_stage(value),)


def _threads_per_invocation(stage: Stage, target: Target) -> int | None:
    """Return how many threads' work each invocation does, or None for just its own."""
    if target.tuning.most_turns == 1 or stage.template not in LOOP_FREE_TEMPLATES:
        return None
    return smaller(larger(stage.threads // (4 * target.busy_threads), 1), target.tuning.most_turns)


def _workgroup_size(stage: Stage, target: Target) -> int:
    tuning, loops = target.tuning, stage.template not in LOOP_FREE_TEMPLATES
    return stage.workgroup_size or (tuning.loop_workgroup if loops else tuning.map_workgroup)


def _covered(recognised: Recognised, lowered: Lowered, stored: list[Value]) -> Covered:
    """Map each lowered node to the graph's operators that its kernels compute."""
    with_own_kernel = {value.origin for value in stored if not value.is_constant}
    return {
        index: (absorbed - with_own_kernel) | recognised.covered.get(index, {index})
        for index, absorbed in lowered.absorbed.items()
    }


class _StepWriter:
    def __init__(
        self, graph: Graph, target: Target, numbers: Mapping[Value, int], covered: Covered
    ) -> None:
        self._graph, self._target, self._numbers, self._covered = graph, target, numbers, covered
        self._shaders: dict[object, str] = {}

    def write(self, value: Value, stage: Stage, epilogue: Epilogue | None = None) -> Step:
        target, writer = self._target, KernelWriter(self._target, self._shaders)
        large = LARGE_SETUP if value.is_constant else LARGE_STEP
        is_large = not all(is_below(read.value.size, large) for read in stage.reads.values())
        bake_sizes = is_large and len(self._shaders) < MAX_SPECIALISED_SHADERS
        expressions = ExpressionWriter(writer, self._numbers, value, bake_sizes=bake_sizes)
        for name, number in stage.parameters.items():
            writer.parameter(number, name)
        reading = {name: expressions.define(name, read) for name, read in stage.reads.items()}
        work = work_of(stage, reading, value)
        if stage.result_vec4s is not None:
            writer.parameter(stage.result_vec4s, "result_vec4s")
        if epilogue:
            work += expressions.define_epilogue(epilogue) * math.prod(epilogue.grid)
        written = filter(None, (value, stage.second_output))
        kernel = writer.finish(
            stage.template,
            stage.constants,
            outputs=[(self._numbers[x], x.buffer_bytes, stage.stores) for x in written],
            threads=stage.threads,
            workgroup_size=_workgroup_size(stage, target),
            threads_each=None if expressions.has_loops else _threads_per_invocation(stage, target),
        )
        bindings = len(kernel.writes) + len(kernel.reads)
        if value.buffer_bytes > target.max_buffer_bytes or bindings > target.max_bindings:
            reason = (
                f"a kernel needs {bindings} bindings and a result of {value.buffer_bytes} bytes; "
                f"the device's limits are {target.max_bindings} bindings of {target.segment_bytes} "
                f"bytes, and {target.max_buffer_bytes} bytes in a buffer"
            )
            raise past_capacity(self._graph, value.origin, reason)
        origins = (index for index in expressions.origins if index is not None)
        indices = sorted({index for last in origins for index in self._covered.get(last, [last])})
        operators = ((index, self._graph.nodes[index].operator) for index in indices)
        references = tuple(
            OperatorRef(self._graph.place_of(i), op.name, op.label) for i, op in operators
        )
        return Step(kernel, references, work, stage.multiplications, value.loop)


def _numbered(stored: list[Value]) -> dict[Value, int]:
    """Number each stored value's buffer, in the order of computing.

    What a loop only reads comes before the loop.
    """
    ends = {value.loop: at for at, value in enumerate(stored) if value.loop}
    places = {value: ends[value.loop] if value.loop else at for at, value in enumerate(stored)}
    own = {value: number for number, value in enumerate(stored)}
    return {
        value: own[value.first if isinstance(value, Update) else value]
        for value in sorted(stored, key=places.__getitem__)
    }


def _describe_buffers(
    numbers: Mapping[Value, int], lowered: Lowered, steps: list[Step]
) -> dict[int, Buffer]:
    results = {numbers[value] for value in lowered.results}
    used_by_steps = {number for step in steps for number in step.buffers}
    buffers = {}
    for value, number in numbers.items():
        role: Role = "input" if isinstance(value, Source) else "intermediate"
        if number in results:
            role = "output"
        elif value.is_constant:
            role = "constant" if number in used_by_steps else "setup"
        name = value.name if isinstance(value, Source) and value.is_constant else None
        buffers[number] = Buffer(role, value.buffer_bytes, name)
    return buffers


def _lifetimes(buffers: Mapping[int, Buffer], steps: list[Step]) -> dict[int, Lifetime]:
    lifetimes: dict[int, Lifetime] = {}
    ends = {step.loop: at for at, step in enumerate(steps)}
    for at, step in enumerate(steps):
        for number in step.buffers:
            if buffers[number].role == "intermediate":
                first = lifetimes[number].first if number in lifetimes else at
                # What a loop finds when it starts, it needs again in its next iteration.
                last = ends[step.loop] if step.loop and steps[first].loop is not step.loop else at
                lifetimes[number] = Lifetime(buffers[number].size, first, last)
    return lifetimes


def _rebind(step: Step, owners: Mapping[int, int]) -> Step:
    def moved(bindings: tuple[Binding, ...]) -> tuple[Binding, ...]:
        return tuple(b._replace(buffer=owners.get(b.buffer, b.buffer)) for b in bindings)

    kernel = replace(step.kernel, writes=moved(step.kernel.writes), reads=moved(step.kernel.reads))
    return replace(step, kernel=kernel)


def _shared(buffers: Mapping[int, Buffer], owners: Mapping[int, int]) -> dict[int, Buffer]:
    """Return the buffers that remain after sharing, each as large as its largest value.

    Which value that is may change with the sizes.
    """
    shared = {n: buffer for n, buffer in buffers.items() if owners.get(n, n) == n}
    for owner, size in dict.fromkeys((owner, buffers[n].size) for n, owner in owners.items()):
        shared[owner] = replace(shared[owner], size=larger(shared[owner].size, size))
    return shared


def _row_lengths(
    graph: Graph, nodes: list[tuple[int, Node]], trace: Trace, growing: list[int]
) -> list[Size]:
    """Return the varying last axes that hold the most elements, and share no dimension.

    A length that grows with a cache is left out, or every fourth token would need another plan.
    """
    names = (*graph.inputs, *(name for _, node in nodes for name in node.outputs))
    varying = [graph.descriptors[name] for name in names]
    varying = [descriptor for descriptor in varying if not is_fixed(*descriptor.shape)]
    least = LEAST_ALIGNED_PART * sum(typical(descriptor.size) for descriptor in varying)
    elements: Counter[Size] = Counter()
    for descriptor in varying:
        last = descriptor.shape[-1]
        if isinstance(last, Size) and not any(same(last, length) for length in growing):
            elements[last] += typical(descriptor.size)
    chosen: list[Size] = []
    for size, count in elements.most_common():
        if count >= least and not any(
            trace.names_in(size) & trace.names_in(other) for other in chosen
        ):
            chosen.append(size)
    return chosen[:MAX_ALIGNED_SIZES]


def _host_bytes(graph: Graph, steps: list[Step]) -> int:
    """Estimate the plan's host memory, including names and labels, which can be of any length."""
    labels = {operator.index: operator.label for step in steps for operator in step.operators}
    texts = (*graph.descriptors, *labels.values(), *{step.kernel.source for step in steps})
    items = _STEP_BYTES * len(steps) + _OPERAND_BYTES * len(graph.descriptors)
    return items + sum(map(sys.getsizeof, texts))


def compile_graph(
    graph: Graph,
    target: Target,
    sizes: Sizes | None = None,
    *,
    fuse: bool = True,
    max_values: int = MAX_VALUES,
    max_tensor_bytes: int = NO_BYTE_LIMIT,
    check_wanted: Callable[[], None] = lambda: None,
    on_kernel: Callable[[Kernel], None] = lambda _: None,
) -> Plan:
    """Compile a graph into a plan for a target.

    `sizes` has a value for each named dimension, and the plan also serves similar sizes. If `sizes`
    holds values that were read from the data, the plan is for the part of the graph that follows
    them. If it holds a capacity that `find_caches` names, those caches grow in place.

    With `fuse` off, no pattern fires and every result is stored, which tests compare against.
    `check_wanted` is called all along, and stops the work by raising. `on_kernel` gets each kernel
    as soon as it is written.
    """
    given = graph, target, sizes or {}, fuse, max_values, max_tensor_bytes, check_wanted, on_kernel
    try:
        return _compile(*given, attends=True)
    except TooLargeError as error:
        if not (fuse and _failed_at_matmul(graph, error)):
            raise
    # Attention binds all its operands at once, and pads its heads. Its operators may still fit.
    return _compile(*given, attends=False)


def _failed_at_matmul(graph: Graph, error: TooLargeError) -> bool:
    """Return whether an error is about a `matmul`, which may stand for fused attention."""
    match error.path:
        case ("operators", int(index)):
            return graph.nodes[index].operator.name == "matmul"
    return False


def _compile(
    graph: Graph,
    target: Target,
    sizes: Sizes,
    fuse: bool,
    max_values: int,
    max_tensor_bytes: int,
    check_wanted: Callable[[], None],
    on_kernel: Callable[[Kernel], None],
    *,
    attends: bool,
) -> Plan:
    groups = find_caches(graph)
    caches = {name: group for name, group in groups.items() if fuse and name in sizes}
    given = filter(sizes.__contains__, (*graph.override_names, *graph.read_names))
    names = (*graph.dimensions, *given, *caches)
    trace = Trace({name: sizes[name] for name in names}, graph.read_names)
    is_open = graph.is_open
    graph = traced(graph, trace, max_tensor_bytes, check_wanted)
    growing = growing_lengths(graph, groups)
    graph, split = with_slices_moved_up(graph) if fuse else graph, None
    if graph.is_batch_member:
        graph, split = split_for_batching(graph)
    recognised = (
        recognise(graph, target, check_wanted, attends=attends)
        if fuse
        else Recognised(graph.live_nodes(), {})
    )
    nodes = recognised.nodes
    if is_open:  # a fixed graph was held to the limit when it was checked
        require_results_fit(graph, nodes, sizes, max_tensor_bytes)
    trace.alignable = _row_lengths(graph, nodes, trace, growing)
    growth = plan_growth(graph, nodes, caches, trace, target)
    lowered = lower(growth, target, fuse=fuse, max_values=max_values, check_wanted=check_wanted)
    ports = [*lowered.inputs.values(), *lowered.results]
    stored, epilogues = choose_stored(ports, target, check_wanted, fuse=fuse)
    numbers = _numbered(stored)
    writer = _StepWriter(graph, target, numbers, _covered(recognised, lowered, stored))
    setup: list[Step] = []
    steps: list[Step] = []
    for value in numbers:
        check_wanted()
        epilogue = epilogues.get(value)
        stages = (epilogue.stage,) if epilogue else _stages(value)
        for stage in stages:
            step = writer.write(value, stage, epilogue)
            (setup if value.is_constant else steps).append(step)
            on_kernel(step.kernel)

    buffers = with_contents(_describe_buffers(numbers, lowered, steps), setup, graph.constants)
    lifetimes = _lifetimes(buffers, steps)
    owners = share_buffers({n: x._replace(size=current(x.size)) for n, x in lifetimes.items()})
    counts = {name: numbers[value] for name, value in lowered.counts.items()}
    return Plan(
        _shared(buffers, owners),
        tuple(setup),
        tuple(_rebind(step, owners) for step in steps),
        tuple({step.kernel.source: step.kernel for step in setup + steps}.values()),
        {name: Port(graph.inputs[name], numbers[value]) for name, value in lowered.inputs.items()},
        {
            name: Port(graph.outputs[name], numbers[value], counts.get(name))
            for name, value in lowered.outputs.items()
        },
        graph.descriptors,
        tuple(lifetimes.values()),
        _host_bytes(graph, setup + steps),
        trace,
        trace.finish(),
        graph.cut,
        lowered.rules,
        (numbers[lowered.verdict],) if lowered.verdict else (),
        split,
        frozenset(growth.buffer_shapes),
        frozenset(growth.appended),
    )
