"""The kinds of value. Only `Source` and `Computed` must exist in memory; the compiler fuses
the others into whichever kernel reads them, unless that would repeat work."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from webnn_server.ops.errors import CapacityError
from webnn_server.ops.ir.layout import Layout
from webnn_server.ops.sizes import is_fixed, same
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.storage import buffer_bytes

MAX_ELEMENTS = 2**32 - 2**16  # indices are u32, and a dispatch may overshoot a little
# A constant grows if it is this much larger than the data it is made from, and not small.
MOST_GROWTH = 1.25
SMALL_CONSTANT_BYTES = 16 << 10
# Values of `Stage.epilogue_cost`. A kernel has a copy of its epilogue for each vec4 that a thread
# stores at once, so a large one on a software driver takes only a bias, a residual and a clamp.
CHEAP_EPILOGUE, ANY_EPILOGUE = 160, 750
_serials = itertools.count()


@dataclass(eq=False)
class Loop:
    """A group of values whose kernels run `count` times."""

    count: int
    iteration: "Value" = field(init=False, repr=False)  # a uint32 scalar, from 0


class Value:
    """A tensor whose elements are addressed by their flat, row-major place."""

    def __init__(
        self,
        data_type: DataType,
        shape: Shape,
        inputs: Sequence["Value"] = (),
        numbers: Iterable[int] = (),
    ) -> None:
        """Describe a value.

        `numbers` are whatever else defines it: if any varies with a named size, the value is no
        constant.
        """
        self.data_type = data_type
        self.shape = shape
        self.size = math.prod(shape)
        self.inputs = tuple(inputs)
        self.is_constant: bool = all(x.is_constant for x in inputs) and is_fixed(*shape, *numbers)
        self.must_store = False
        self.must_fuse: bool = any(value.must_fuse for value in inputs)
        self.loop: Loop | None = next((value.loop for value in inputs if value.loop), None)
        if self.loop and any(value.loop not in (None, self.loop) for value in inputs):
            raise CapacityError("it is too large to run within a loop")  # loops do not nest
        self.origin: int | None = None  # the graph operator that made it
        self.packings: dict[object, Any] = {}  # for products that read this value the same way
        # Of a constant: how many bytes of the graph's own constants it stands for.
        self.data_bytes: int = self._inherited_bytes() if self.is_constant else 0
        self.serial = next(_serials)  # inputs always have lower serials
        if self.size > MAX_ELEMENTS:
            raise CapacityError(
                f"an intermediate result has {self.size} elements; the limit is {MAX_ELEMENTS}"
            )

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def buffer_bytes(self) -> int:
        return buffer_bytes(self.size, self.data_type.bits)

    @property
    def grows(self) -> bool:
        """Whether this is a constant that is too large to fold, such as a decoded weight."""
        most = max(MOST_GROWTH * self.data_bytes, SMALL_CONSTANT_BYTES)
        return self.is_constant and self.buffer_bytes > most

    def _inherited_bytes(self) -> int:
        return min(max((value.data_bytes for value in self.inputs), default=0), self.buffer_bytes)


class Source(Value):
    """A graph input or constant."""

    def __init__(self, data_type: DataType, shape: Shape, name: str, *, is_constant: bool) -> None:
        super().__init__(data_type, shape)
        self.name = name
        self.is_constant = is_constant
        self.data_bytes = self.buffer_bytes if is_constant else 0
        self.must_store = True


class Literal(Value):
    """A tensor with the same bits in every element."""

    def __init__(self, data_type: DataType, shape: Shape, bits: int) -> None:
        super().__init__(data_type, shape, numbers=[bits])
        self.bits = bits


class Position(Value):
    """A tensor in which each element is its own flat index."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(DataType.UINT32, shape)


class Given(Value):
    """Floats that exist only in a kernel's registers, such as attention's scores.

    The kernel passes one to the input function that needs it.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(DataType.FLOAT32, shape)
        self.is_constant, self.must_fuse, self.data_bytes = False, True, 0


class FunctionCall(Value):
    """A maths library function of same-shaped values. No function means the bits unchanged."""

    def __init__(self, data_type: DataType, function: str | None, inputs: Sequence[Value]) -> None:
        super().__init__(data_type, inputs[0].shape, inputs)
        self.function = function


class View(Value):
    """A rearrangement of `source`: element i is `source[layout(i) + sum(coordinate[i] * stride)]`.

    Coordinates are uint32 values of the view's shape; they make it a gather.
    """

    def __init__(
        self,
        source: Value,
        shape: Shape,
        layout: Layout,
        coordinates: Sequence[tuple[Value, int]] = (),
    ) -> None:
        inputs = [source, *(value for value, _ in coordinates)]
        super().__init__(source.data_type, shape, inputs, layout.numbers)
        self.source = source
        self.layout = layout
        self.coordinates = tuple(coordinates)

    @property
    def is_reshape(self) -> bool:
        return (
            not self.coordinates and self.layout.is_identity and same(self.size, self.source.size)
        )

    def _inherited_bytes(self) -> int:
        source = self.inputs[0]
        return source.data_bytes * min(self.size, source.size) // max(source.size, 1)


@dataclass(frozen=True)
class StageInput:
    """A value offered to a kernel template as a WGSL function of an element or vec4 index."""

    value: Value
    as_vec4: bool = False
    by_axes: bool = False  # it takes a place along each axis instead, which spares divisions
    is_given: bool = False  # it also takes the element of a `Given`
    elements: int | None = None  # how many the kernel reads at most, if that is not all


@dataclass(frozen=True)
class Stage:
    """One dispatch of a template in `shaders/kernels`."""

    template: str
    threads: int
    reads: Mapping[str, StageInput]
    stores: str  # the WGSL type that the template writes
    parameters: Mapping[str, int] = field(default_factory=dict)
    constants: Mapping[str, object] = field(default_factory=dict)
    workgroup_size: int | None = None  # unless the template needs one, it is tuned
    # Its work beyond reading each value once.
    multiplications: int = 0
    reloads: int = 0
    # A template whose result is a float32 matrix may write it with `store_result(row, column, sum)`
    # of `frame.wgsl`. This is the number of vec4s in a row of that matrix.
    result_vec4s: int | None = None
    # `store_result` may also apply the element-wise operators that follow, which are its epilogue,
    # if they come to at most this many instructions for an element.
    epilogue_cost: int = 0
    may_idle: bool = False  # it stays in the plan at sizes that give it no threads
    # A buffer like the result, which `map` and `scatter` also fill, from the read `second_element`.
    second_output: Value | None = None


class Computed(Value):
    """A buffer that some stages fill, in order."""

    def __init__(self, data_type: DataType, shape: Shape, stages: Sequence[Stage]) -> None:
        reads = [read.value for stage in stages for read in stage.reads.values()]
        super().__init__(data_type, shape, reads)
        self.stages = tuple(stage for stage in stages if stage.may_idle or stage.threads)
        self.must_store, self.must_fuse = True, False

    def _inherited_bytes(self) -> int:
        return min(sum(value.data_bytes for value in set(self.inputs)), self.buffer_bytes)


class Update(Computed):
    """The buffer of `earlier` once more stages have written to it, and `after` are done."""

    def __init__(
        self,
        earlier: Value,
        stages: Sequence[Stage],
        loop: Loop | None,
        after: Sequence[Value] = (),
    ) -> None:
        super().__init__(earlier.data_type, earlier.shape, stages)
        self.inputs += (earlier, *after)
        self.first: Value = earlier.first if isinstance(earlier, Update) else earlier
        self.is_constant, self.loop = False, loop


def packing_of(weight: Value, packed: Value) -> Value:
    """Mark `packed` as a kernel's own form of a weight, so that it is folded whatever padding it
    adds.
    """
    if packed.is_constant and not weight.grows:
        packed.data_bytes = packed.buffer_bytes
    return packed
