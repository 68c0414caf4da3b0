"""Softmax and norms along rows that are contiguous: one kernel, or two for a long softmax."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from webnn_server.ops.ir.nodes import (
    MAX_ELEMENTS,
    Computed,
    Literal,
    Stage,
    StageInput,
    Value,
    View,
)
from webnn_server.ops.ir.views import broadcast, fill, is_plain_view, narrow, reshape, stored
from webnn_server.ops.schedules.reduction import scaled
from webnn_server.ops.sizes import is_below, is_multiple, larger, same, smaller
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

LONGEST_ROW = 4096  # longer ones are summed in several passes; see `reduction`
LONGEST_CHUNKED_ROW = 1024 * LONGEST_ROW
SHORTEST_SHARED_ROW = 128
_SHORTEST_CHUNK = 512
_CHUNK_SKEW = 16  # so that chunks do not all start in the same set of a cache
_USUAL_CHUNKS = 64  # of a row; every chunk reads the statistics of all the others
_WORKGROUP_SIZE = 64
_FEW_THREADS = 16  # so that a few dozen rows already fill several cores
_PASS_WORK = 4  # the second pass and the arithmetic, in loads for each one of the first


def lies_in_rows(target: Target, x: Value, axes: Sequence[int], longest: int = LONGEST_ROW) -> bool:
    """Return whether these axes are the last ones, also in memory, and not too long.

    The result is stored as float32, so a float16 tensor that fits the device may not do.
    """
    first = min(axes, default=0)
    if not axes or any(a not in axes and not same(x.shape[a], 1) for a in range(first, x.rank)):
        return False
    dimensions = x.layout.dimensions if isinstance(x, View) and is_plain_view(x) else ()
    is_strided = any(not same(stride, 1) for _, stride in dimensions[-1:])
    return (
        not is_strided
        and math.prod(x.shape[first:]) <= longest
        and x.buffer_bytes <= target.max_tensor_bytes
    )


def _by_rows(
    target: Target,
    template: str,
    x: Value,
    first_axis: int,
    vectors: Mapping[str, Value],
    scalars: Mapping[str, Value],
    chunk_length: int | None = None,
    **constants: bool,
) -> Stage:
    """Return a stage of a template that extends `rows.wgsl`. A chunk has whole vec4s."""
    rows, length = math.prod(x.shape[:first_axis]), math.prod(x.shape[first_axis:])
    chunks = 1 if chunk_length is None else ceil_div(length, chunk_length)
    as_vec4 = is_multiple(length, 4)
    is_shared = (
        target.tuning.shares_rows
        and not is_below(length, SHORTEST_SHARED_ROW)
        and rows * chunks <= MAX_ELEMENTS // _WORKGROUP_SIZE  # threads are counted in a u32
    )
    unit = 4 if as_vec4 else 1
    loads = length // unit
    chunking = (
        {} if chunk_length is None else {"chunks": chunks, "chunk_length": chunk_length // unit}
    )
    row_shape = (1,) * first_axis + x.shape[first_axis:]
    return Stage(
        template,
        threads=rows * chunks * (_WORKGROUP_SIZE if is_shared else 1),
        reads={
            "element": StageInput(x, as_vec4),
            **{
                name: StageInput(broadcast(value, row_shape), as_vec4)
                for name, value in vectors.items()
            },
            **{name: StageInput(value) for name, value in scalars.items()},
        },
        stores="vec4<f32>" if as_vec4 else "f32",
        parameters={"length": loads, "size": rows * loads, **chunking},
        constants={
            "as_vec4": as_vec4,
            "is_shared": is_shared,
            "by_subgroup": target.has_subgroups,
            "is_chunked": bool(chunking),
            **constants,
        },
        workgroup_size=_WORKGROUP_SIZE if target.tuning.shares_rows else _FEW_THREADS,
        reloads=rows * loads * (_PASS_WORK + len(vectors)),
    )


def softmax_rows(target: Target, x: Value, axis: int) -> Value:
    """Compute the softmax of each row.

    A long row is cut into chunks. A first kernel then finds each chunk's peak and total.
    """
    length = math.prod(x.shape[axis:])
    chunk_length, statistics = None, {}
    if length > LONGEST_ROW:
        even = 32 * ceil_div(length, 32 * _USUAL_CHUNKS)
        chunk_length = smaller(larger(even, _SHORTEST_CHUNK), LONGEST_ROW) + _CHUNK_SKEW
        first = _by_rows(target, "softmax", x, axis, {}, {}, chunk_length, is_first_pass=True)
        shape = math.prod(x.shape[:axis]), first.parameters["chunks"]
        # A peak and a total travel as one element of 64 bits.
        statistics["chunk_statistics"] = Computed(
            DataType.UINT64, shape, [replace(first, stores="vec2u")]
        )
    stage = _by_rows(target, "softmax", x, axis, {}, statistics, chunk_length, is_first_pass=False)
    return Computed(DataType.FLOAT32, x.shape, [stage])


class NormalizedRow(Computed):
    """The root-mean-square norm of a single row, which a product may compute for itself."""

    def __init__(self, row: Value, gain: Value, epsilon: float, stage: Stage) -> None:
        super().__init__(DataType.FLOAT32, row.shape, [stage])
        self.row, self._gain, self._epsilon = row, gain, epsilon

    def reads(self) -> dict[str, StageInput]:
        """Return what `normalized_row.wgsl` reads besides the row."""
        gain = self._gain if isinstance(self._gain, Literal) else stored(self._gain)
        epsilon = scaled(self._epsilon)
        epsilon.origin = self.origin  # so that the product's kernel names the norm's operators
        return {
            "gain": StageInput(broadcast(gain, self.shape), as_vec4=True),
            "epsilon": StageInput(epsilon),
        }


def normalize_rows(
    target: Target,
    x: Value,
    first_axis: int,
    epsilon: float,
    scale: Value | None,
    bias: Value | None,
    *,
    is_centered: bool,
    keeps_input: bool,
) -> tuple[Value, Value]:
    """Normalize each row.

    Return the result and the input, which with `keeps_input` is a copy that the same kernel stores.
    """
    vectors = {"gain": scale or fill(x.data_type, 1), "bias": bias or fill(x.data_type, -0.0)}
    length = math.prod(x.shape[first_axis:])
    is_lone = not is_centered and bias is None and same(x.size, length) and is_multiple(length, 4)
    keeps_input = keeps_input and not is_lone  # the product before it stores the sum instead
    options = {"is_centered": is_centered, "keeps_input": keeps_input}
    scalars = {"epsilon": scaled(epsilon)}
    stage = _by_rows(target, "normalize", x, first_axis, vectors, scalars, None, **options)
    if is_lone:
        return NormalizedRow(x, vectors["gain"], epsilon, stage), x
    if not keeps_input:
        return Computed(DataType.FLOAT32, x.shape, [stage]), x
    both = Computed(DataType.FLOAT32, (2, x.size), [stage])
    return reshape(narrow(both, 0, 0, 1), x.shape), reshape(narrow(both, 0, 1, 1), x.shape)
