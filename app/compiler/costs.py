"""Estimates of what a kernel costs: for the driver to compile, and for the device to run.

Work is counted in the operations of a matrix product, which has two for each multiplication. The
estimate is rough. It serves to refuse hopeless graphs, and to size a long job's first slices until
the real speed of each shader has been measured.
"""

from collections.abc import Mapping

from webnn_server.ops.ir.nodes import Computed, FunctionCall, Stage, StageInput, Update, Value, View
from webnn_server.ops.sizes import larger
from webnn_server.shaders import library
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.kernel import element_bytes

# Compile time grows faster than a shader's size, so one kernel takes only so many instructions.
MAX_KERNEL_COST = 1500
# It grows fastest with loops, so a kernel holds no more than one of those.
_LOOP_COST = MAX_KERNEL_COST // 2 + 1
_DIVISION_COST = 20
# Carries tie 64-bit functions together, and the driver's time grows with the square of such a run.
_LEAST_64_BIT_COST = 48

ACCESS_WORK = 32  # of one load or store
_DISPATCH_WORK = 250_000
_INSTRUCTIONS_PER_OPERATION = 3  # most of a function's are in branches that few elements take
_LOOP_ITERATIONS = 32


def instructions(value: Value) -> int:
    """Estimate the instructions in a value's own code, without those of its inputs."""
    if isinstance(value, View):  # a division takes each dimension but the first out of an index
        return _DIVISION_COST * max(len(value.layout.dimensions) - 1, 0)
    if isinstance(value, FunctionCall) and value.function:
        return max(library.cost(value.function), _LOOP_COST * library.loops(value.function))
    return 0


def compile_cost(value: Value) -> int:
    """Estimate what a value adds to its kernel's compile time, in instructions."""
    is_wide_call = isinstance(value, FunctionCall) and value.data_type.bits == 64
    return max(instructions(value), _LEAST_64_BIT_COST * is_wide_call)


def call_work(function: str) -> int:
    """Estimate the work of calling a function of the maths library once."""
    in_loops = library.looped_cost(function)
    return library.cost(function) // _INSTRUCTIONS_PER_OPERATION + _LOOP_ITERATIONS * in_loops


def _elements_read(read: StageInput) -> int:
    return read.value.size if read.elements is None else read.elements


def work_of(stage: Stage, work_per_read: Mapping[str, int], result: Value) -> int:
    """Estimate the work of one dispatch, given that of reading each of its inputs once."""
    reading = sum(
        work_per_read[name] * ceil_div(_elements_read(read), 4 if read.as_vec4 else 1)
        for name, read in stage.reads.items()
    )
    # Several stages may each fill a part of one result.
    stages = len(result.stages) if isinstance(result, Computed) else 1
    written = result.buffer_bytes // stages
    if isinstance(result, Update):  # an iteration of a loop may write only its own part
        written = stage.threads * element_bytes(stage.stores)
    moving = reading + ACCESS_WORK * (stage.reloads + stage.threads + written // 16)
    return _DISPATCH_WORK + larger(2 * stage.multiplications, moving)
