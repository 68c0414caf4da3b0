"""Weights that are quantized block by block. They stay narrow, and are decoded in float32."""

import math

import numpy as np

from webnn_server.app.importer.converters.contrib.normalization import wide_sum
from webnn_server.app.importer.converters.matrix import matmul
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.table import Flag, Site, converts_contrib
from webnn_server.app.importer.values import (
    Emitter,
    OnnxValue,
    UnsupportedError,
    emit,
    require,
    where,
)
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import Array, DataType, Shape
from webnn_server.shaders.counting import ceil_div

_WIDE = DataType.FLOAT32
# What the 16 codes of bitsandbytes' two types stand for. The top bit of FP4 is its sign.
_FP4 = np.array([0, 1, 128, 192, 64, 96, 32, 48]) / 192
_NF4 = [
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
]
_CODE_BOOKS = {0: np.array([*_FP4, *-_FP4], np.float32), 1: np.array(_NF4, np.float32)}


def _constant(value: OnnxValue, name: str) -> Array:
    """Return a weight's data, even through the reshape by which an embedding is tied to it."""
    source = value
    while arguments := source.arguments_of("reshape"):
        source = arguments["input"]
    if source.array is None:
        raise UnsupportedError(f"its input {name} must be a constant")
    return source.array.reshape(value.shape)


def _bytes(value: OnnxValue, name: str, *shape: int) -> Array:
    array, count = _constant(value, name), math.prod(shape)
    require(array.dtype == np.uint8, f"its input {name} must be uint8")
    require(array.size == count, f"its input {name} has {array.size} bytes, and must have {count}")
    return array.reshape(shape)


def _scales_per_block(scales: OnnxValue, *shape: int) -> OnnxValue:
    count = math.prod(shape)
    require(scales.size == count, f"it has {scales.size} scales for {count} blocks")
    return scales.reshape(*shape)


def _check_format(bits: int, block_size: int) -> None:
    require(bits in (2, 4, 8), f"bits is {bits}; it must be 2, 4 or 8")
    require(
        block_size >= 8 and block_size.bit_count() == 1,
        f"block_size is {block_size}; it must be a power of 2, from 8",
    )


def _unpacked(packed: Array, bits: int) -> Array:
    """Unpack bytes along the last axis, each from its low bits up."""
    parts = np.stack([packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], -1)
    return parts.reshape(*packed.shape[:-1], -1)


def _narrow_type(bits: int) -> DataType:
    return DataType.UINT8 if bits == 8 else DataType.UINT4


def _from_levels(draft: Emitter, data_type: DataType, levels: Array) -> OnnxValue:
    """Return a packed constant for `levels`, which has a byte for each element."""
    flat: Array = levels.astype(data_type.numpy).view(np.uint8).ravel()
    if data_type.bits == 4:
        flat = np.pad(flat & 15, (0, flat.size % 2))
        flat = flat[::2] | flat[1::2] << 4
    return draft.packed(data_type, levels.shape, flat)


def _from_bytes(draft: Emitter, packed: Array, bits: int, shape: Shape) -> OnnxValue:
    if bits == 2:  # WebNN has nothing narrower than 4 bits
        return _from_levels(draft, DataType.UINT4, _unpacked(packed, bits).reshape(shape))
    return draft.packed(_narrow_type(bits), shape, packed)


def _decoded(levels: OnnxValue, scales: OnnxValue, zero_points: Array | int) -> OnnxValue:
    """Dequantize. Scales and zero points have size 1 on the axis that runs through a block."""
    if isinstance(zero_points, int):
        filled = np.broadcast_to(np.array(zero_points, levels.data_type.numpy), scales.shape)
        zeros = OnnxValue(levels.draft, levels.dtype, scales.shape, array=filled)
    else:
        zeros = _from_levels(levels.draft, levels.data_type, zero_points.reshape(scales.shape))
    return emit("dequantizeLinear", levels, scales.cast(_WIDE), zeros)


def _packed_zero_points(given: OnnxValue, bits: int, *shape: int) -> Array:
    """Unpack zero points, of which each row starts at a new byte."""
    *rows, count = shape
    packed = _bytes(given, "zero_points", *rows, ceil_div(count * bits, 8))
    return _unpacked(packed, bits)[..., :count]


@converts_contrib(
    "com.microsoft.MatMulNBits",
    note="A constant weight of 2, 4 or 8 bits. No `g_idx` or `weight_prepacked`. Activations are "
    "never rounded, whatever `accuracy_level` allows.",
)
def matmul_in_blocks(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    scales: OnnxValue,
    zero_points: OnnxValue | None = None,
    g_idx: OnnxValue | None = None,
    bias: OnnxValue | None = None,
    *,
    k: int,
    n: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> OnnxValue:
    require(not g_idx, "the input g_idx is not supported")
    require(not weight_prepacked, "the attribute weight_prepacked is not supported")
    _check_format(bits, block_size)
    require(not is_fixed(*a.shape[-1:]) or a.shape[-1:] == (k,), f"K is {k}, and A is {a.shape}")
    blocks = ceil_div(k, block_size)
    packed = _bytes(b, "B", n, blocks, block_size * bits // 8)
    levels = _from_bytes(site.draft, packed, bits, (n, blocks, block_size))
    scales = _scales_per_block(scales, n, blocks, 1)
    if zero_points is None:
        weight = _decoded(levels, scales, 1 << bits - 1)
    elif zero_points.data_type.is_float:
        steps = _decoded(levels, site.draft.filled(np.ones((), np.float32), (1, 1, 1)), 0)
        weight = (steps - zero_points.reshape(n, blocks, 1).cast(_WIDE)) * scales.cast(_WIDE)
    else:
        weight = _decoded(levels, scales, _packed_zero_points(zero_points, bits, n, blocks))
    # Zeros meet the rest of a short last block, so that the kernel finds whole ones.
    rest = replace_axis((0,) * a.rank, a.rank - 1, blocks * block_size - k)
    rows = pad_with(a.cast(_WIDE), (0,) * a.rank, rest)
    product = matmul(site, rows, weight.reshape(n, blocks * block_size).transpose(1, 0))
    return wide_sum(product, bias).cast(a.data_type)


def decoded_matrices(
    name: str,
    weight: OnnxValue,
    scales: OnnxValue | None,
    zero_points: OnnxValue | None,
    bits: int,
    block_size: int,
) -> OnnxValue:
    """Decode the bytes of [matrix, row, column], whose blocks lie along the rows.

    Without a `block_size`, a row is one block.
    """
    if scales is None:
        raise UnsupportedError(f"it lacks the scales of {name}")
    packed, (count, rows, _) = _bytes(weight, name, *weight.shape), weight.shape
    depth = weight.shape[2] * 8 // bits
    # ONNX Runtime takes the blocks from the scales' shape where the attribute is missing.
    blocks = ceil_div(depth, block_size) if block_size > 0 else math.prod(scales.shape[2:])
    is_whole = depth % blocks == 0 and depth % max(block_size, 1) == 0
    require(is_whole, f"the rows of {name} have {depth} elements, which make no whole blocks")
    zeros: Array | int = 1 << bits - 1
    if zero_points:
        shape = (count, rows, blocks) if zero_points.rank == 3 else (count, rows * blocks)
        zeros = _packed_zero_points(zero_points, bits, *shape)
    levels = _from_bytes(weight.draft, packed, bits, (count, rows, blocks, depth // blocks))
    decoded = _decoded(levels, _scales_per_block(scales, count, rows, blocks, 1), zeros)
    return decoded.reshape(count, rows, depth)


def _in_blocks(levels: Array, axis: int, block_size: int) -> Array:
    """Split an axis into [block, element], padding the last block with zeros."""
    block_size = min(block_size, levels.shape[axis])
    rest = replace_axis((0,) * levels.ndim, axis, -levels.shape[axis] % block_size)
    whole = np.pad(levels, [(0, width) for width in rest]) if any(rest) else levels
    return whole.reshape(replace_axis(levels.shape, axis, -1, block_size))


@converts_contrib(
    "com.microsoft.GatherBlockQuantized", note="A constant table of integers, not of 8-bit floats."
)
def gather_in_blocks(
    site: Site,
    data: OnnxValue,
    indices: OnnxValue,
    scales: OnnxValue,
    zero_points: OnnxValue | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> OnnxValue:
    _check_format(bits, block_size)
    for each in (gather_axis, quantize_axis):
        require(-data.rank <= each < data.rank, f"its data has no axis {each}")
    table, axis, along = _constant(data, "data"), quantize_axis % data.rank, gather_axis % data.rank
    zeros: Array | int
    if data.data_type is DataType.UINT8:
        shape, data_type = (*table.shape[:-1], table.shape[-1] * 8 // bits), _narrow_type(bits)
        zeros = (
            _packed_zero_points(zero_points, bits, *scales.shape) if zero_points else 1 << bits - 1
        )
    else:
        require(data.data_type.bits == bits == 4, f"its data is {data.dtype}, and bits is {bits}")
        shape, data_type = table.shape, data.data_type
        zeros = _constant(zero_points, "zero_points") if zero_points else 0
    # This is MatMulNBits' spelling, so a tied embedding and its product share one constant.
    is_packed = data.data_type is DataType.UINT8
    if is_packed and table.size and shape[axis] % block_size == 0:  # its bytes serve as they are
        blocks = replace_axis(shape, axis, shape[axis] // block_size, block_size)
        levels = _from_bytes(site.draft, table, bits, blocks)
    else:
        table = _unpacked(table, bits) if is_packed else table
        levels = _from_levels(site.draft, data_type, _in_blocks(table, axis, block_size))
    blocked = _scales_per_block(scales, *replace_axis(levels.shape, axis + 1, 1))
    weight = _decoded(levels, blocked, zeros)
    whole = weight.reshape(*replace_axis(shape, axis, -1)).narrow(axis, 0, shape[axis])
    rows = emit("gather", whole, indices, axis=along)
    count = shape[along]
    is_outside = emit("logicalOr", indices < -count, indices > count - 1)
    is_outside = is_outside.reshape(*indices.shape, *[1] * (data.rank - 1 - along))
    return where(is_outside, 0, rows).cast(scales.data_type)


@converts_contrib("com.microsoft.MatMulBnb4", note="A constant weight, with `transB` at 1.")
def matmul_of_codes(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    absmax: OnnxValue,
    *,
    k: int,
    n: int,
    block_size: int,
    quant_type: int,
    trans_b: Flag = 1,
    training_mode: Flag = 0,
) -> OnnxValue:
    """Multiply by a bitsandbytes weight, whose blocks run on from row to row.

    `training_mode` changes no result.
    """
    require(quant_type in _CODE_BOOKS, f"quant_type is {quant_type}; it must be 0 or 1")
    require(trans_b, "transB is 0; it must be 1")
    _check_format(4, block_size)
    packed, blocks = _bytes(b, "B", ceil_div(n * k, 2)), ceil_div(n * k, block_size)
    low_first = _in_blocks(packed << 4 | packed >> 4, 0, block_size // 2)
    levels = site.draft.packed(DataType.UINT4, (blocks, 2 * low_first.shape[1]), low_first)
    one = site.draft.constant(np.ones((1, 1), np.float32))
    codes = _decoded(levels, one, 0).cast(DataType.INT32)  # only dequantizeLinear reads 4 bits
    scales = _scales_per_block(absmax, blocks, 1).cast(_WIDE)
    values = emit("gather", _CODE_BOOKS[quant_type], codes) * scales
    weight = values.reshape(-1).narrow(0, 0, n * k).reshape(n, k)
    product = matmul(site, a.cast(_WIDE), weight.transpose(1, 0))
    return product.cast(a.data_type)
