"""Fourier transforms, as matrix products. A last axis of 2 holds real and imaginary parts.

A long transform is split into short ones (Cooley and Tukey). A length that does not split becomes
a convolution of a length that does (Bluestein). For an open length the graph has all three forms,
and a branch on the size picks one, so that a call compiles and runs only that.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.rules import outside
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import Emitter, OnnxValue, concat, emit, require, where
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, is_fixed, larger, same, smaller
from webnn_server.ops.tensor import Array, DataType
from webnn_server.shaders.counting import ceil_div

# Up to this length, one product is faster than two with the passes between them.
_LONGEST_PRODUCT = 512
_LARGEST_RADIX = 64
# An open length is split in two if it is a multiple of this.
_OPEN_RADIX = 32
_PHASE_NUDGE = -(2.0**-40)  # far below float32's rounding of the real part


def _counting(draft: Emitter, count: int) -> OnnxValue:
    if is_fixed(count) and count <= _LONGEST_PRODUCT:
        return draft.sizes(np.arange(count))
    return emit("range", 0, draft.sizes(count), 1)


def _roots(a: OnnxValue, b: OnnxValue, period: int) -> OnnxValue:
    """Return exp(-2πi·a·b / period), for integers that broadcast and end in an axis of 1."""
    if a.array is not None and b.array is not None and is_fixed(period):
        angles = a.array * b.array % period * (-math.tau / period)
        parts = np.concatenate([np.cos(angles), np.sin(angles)], -1)
        # Exact zeros, so that a real signal's first and middle bins have no imaginary part.
        return a.draft.constant(np.where(abs(parts) < 1e-15, 0, parts).astype(np.float32))
    steps = emit("modulusFloor", a * b + period // 2, period) - period // 2
    angles = steps.cast(DataType.FLOAT32) * -math.tau
    angles /= period
    return concat([emit("cos", angles), emit("sin", angles)], angles.rank - 1)


def _table(draft: Emitter, rows: int, columns: int, period: int) -> OnnxValue:
    """Return the matrix of roots of unity for each row number times each column number."""
    # No product passes the table's size, and a 64-bit remainder would take longer than the sines.
    a, b = (_counting(draft, count) for count in (rows, columns))
    if a.array is None or b.array is None or not is_fixed(period):
        a, b = a.cast(DataType.INT32), b.cast(DataType.INT32)
    return _roots(a.reshape(rows, 1, 1), b.reshape(columns, 1), period)


def _conjugate(z: OnnxValue) -> OnnxValue:
    return z * z.like([1, -1]) if same(z.shape[-1], 2) else z


def _times_i(z: OnnxValue) -> OnnxValue:
    if z.array is not None:
        return z.like(z.array[..., ::-1] * [-1, 1])
    return emit("reverse", z, axes=[z.rank - 1]) * z.like([-1, 1])


def _product(z: OnnxValue, w: OnnxValue) -> OnnxValue:
    """Multiply complex tensors element by element. `z` may also be real."""
    if same(z.shape[-1], 1):
        return z * w
    return z.narrow(z.rank - 1, 0, 1) * w + z.narrow(z.rank - 1, 1, 1) * _times_i(w)


def _by_matrix_product(x: OnnxValue, bins: int) -> OnnxValue:
    rows, length, parts = x.shape
    matrix = _table(x.draft, length, bins, length)
    if parts == 2:
        halves = [matrix, _times_i(matrix)]
        if matrix.array is None:
            matrix = concat(halves, 1)
        else:
            matrix = x.like(np.concatenate([half.array for half in halves], 1))
    flat = x.reshape(rows, length * parts), matrix.reshape(length * parts, bins * 2)
    return emit("matmul", *flat).reshape(rows, bins, 2)


def _in_stages(x: OnnxValue, factors: Sequence[int]) -> OnnxValue:
    """Transform [rows, length, parts] with one short transform for each factor of length."""
    (rows, length, parts), first, rest = x.shape, factors[0], math.prod(factors[1:])
    if len(factors) == 1:
        return _by_matrix_product(x, length)
    columns = x.reshape(rows, first, rest, parts).transpose(0, 2, 1, 3)
    y = _by_matrix_product(columns.reshape(rows * rest, first, parts), first).reshape(
        rows, rest, first, 2
    )
    y = _product(y, _table(x.draft, rest, first, length)).transpose(0, 2, 1, 3)
    y = _in_stages(y.reshape(rows * first, rest, 2), factors[1:])
    return y.reshape(rows, first, rest, 2).transpose(0, 2, 1, 3).reshape(rows, length, 2)


def _factors(length: int) -> list[int] | None:
    """Split a length into short factors, or return None if it has a large prime one."""
    factors: list[int] = []
    while length > (2 * _LARGEST_RADIX if factors else _LONGEST_PRODUCT):
        limit = min(_LARGEST_RADIX, math.isqrt(length))
        divisors = [n for n in range(2, _LONGEST_PRODUCT + 1) if length % n == 0]
        if not divisors:
            return None
        factors.append(max((n for n in divisors if n <= limit), default=divisors[0]))
        length //= factors[-1]
    return [*factors, length] if length > 1 or not factors else factors


def _resized(x: OnnxValue, length: int) -> OnnxValue:
    """Cut each row to this length, or pad it with zeros."""
    if same(length, x.shape[1]):
        return x
    kept = smaller(x.shape[1], length)
    return pad_with(x.narrow(1, 0, kept), [0, 0, 0], [0, length - kept, 0]).reshape(
        x.shape[0], length, x.shape[2]
    )


def _by_convolving(x: OnnxValue) -> OnnxValue:
    """Transform rows of any length by Bluestein's algorithm.

    j·k is (j² + k² - (k - j)²) / 2, and the last term makes the sum a convolution.
    """
    length = x.shape[1]
    if is_fixed(length):
        factors = _factors(1 << (2 * length).bit_length()) or []
    else:
        # The second factor grows with the length, so that the third never gets long alone.
        second = smaller(larger(length // 2048, 4), 64) * 4
        factors = [_OPEN_RADIX, second, ceil_div(2 * length, _OPEN_RADIX * second)]
    span = math.prod(factors)
    places = _counting(x.draft, span).reshape(1, span, 1)
    distances = emit("min", places, emit("sub", span, places))
    chirp = _roots(distances, distances, 2 * length)
    head = chirp.narrow(1, 0, length)
    padded = pad_with(_product(x, head), [0, 0, 0], [0, span - length, 0])
    spectra = _product(_in_stages(padded, factors), _in_stages(_conjugate(chirp), factors))
    convolved = _conjugate(_in_stages(_conjugate(spectra), factors).narrow(1, 0, length))
    return _product(convolved, head) / span


def _either(
    condition: OnnxValue, if_true: Callable[[], OnnxValue], if_false: Callable[[], OnnxValue]
) -> OnnxValue:
    """Branch between two ways to one result, on a condition that is made of sizes."""
    sides = []
    for convert in (if_true, if_false):
        with condition.draft.on_one_side():
            sides.append(convert())
    return emit("branch", condition, true_value=sides[0], false_value=sides[1])


def _of_open_length(x: OnnxValue, bins: int) -> OnnxValue:
    length = x.shape[1]
    size, rest = x.draft.sizes(length), length // _OPEN_RADIX

    def in_two_stages() -> OnnxValue:
        whole = x.narrow(1, 0, _OPEN_RADIX * rest)
        return _in_stages(whole, [_OPEN_RADIX, rest]).narrow(1, 0, bins)

    def long() -> OnnxValue:
        is_multiple = emit("equal", x.draft.sizes(length % _OPEN_RADIX), 0)
        splits = emit("logicalAnd", is_multiple, size < _OPEN_RADIX * _LONGEST_PRODUCT + 1)
        return _either(splits, in_two_stages, lambda: _by_convolving(x).narrow(1, 0, bins))

    return _either(size > _LONGEST_PRODUCT, long, lambda: _by_matrix_product(x, bins))


def _transform(x: OnnxValue, onesided: int = 0) -> OnnxValue:
    """Return the discrete Fourier transform of each row of [rows, length, parts]."""
    length = x.shape[1]
    bins = length // 2 + 1 if onesided else length
    if not is_fixed(length):
        return _of_open_length(x, bins)
    factors = _factors(length)
    if factors and len(factors) == 1:
        return _by_matrix_product(x, bins)
    return (_in_stages(x, factors) if factors else _by_convolving(x)).narrow(1, 0, bins)


def _real_inverse(half: OnnxValue, length: int) -> OnnxValue:
    """Return the real signal for a one-sided spectrum, not yet divided by its length.

    Each bin but the first and the middle one also stands for its mirror image.
    """
    half = _resized(half, length // 2 + 1)
    bins = positions(half.draft.sizes(0), half.shape, 1)
    is_paired = emit("logicalAnd", bins > 0, bins * 2 < length)
    whole = _resized(_conjugate(half) * (is_paired.cast(half.data_type) + 1), length)
    return _transform(whole).narrow(2, 0, 1)


def _check_parts(x: OnnxValue) -> None:
    parts = x.shape[-1]
    require(parts in (1, 2), f"its input's last axis has {parts} elements; allowed: 1 or 2")


@converts("DFT", fixed="axis", sized="dft_length")
def dft(
    site: Site,
    x: OnnxValue,
    dft_length: OnnxValue | None = None,
    axis: Array | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> OnnxValue:
    _check_parts(x)
    along = (-2 if axis is None else axis.item()) % x.rank
    order = [*(other for other in range(x.rank - 1) if other != along), along, x.rank - 1]
    lines = x.cast(DataType.FLOAT32).transpose(*order)
    y = lines.reshape(math.prod(lines.shape[:-2]), *lines.shape[-2:])
    length = larger(2 * (y.shape[1] - 1), 0) if inverse and onesided else y.shape[1]
    [length] = dft_length.elements() if dft_length else [length]
    if dft_length or is_fixed(length):
        site.draft.rules.require_size(length, 1, MAX_DIMENSION, outside("its length"))
    if not inverse:
        y = _transform(_resized(y, length), onesided)
    elif onesided:
        y = _real_inverse(y, length) / length
    else:
        y = _conjugate(_transform(_conjugate(_resized(y, length)))) / length
    y = y.reshape(*lines.shape[:-2], *y.shape[1:])
    return y.transpose(*map(order.index, range(x.rank))).cast(x.data_type)


def _with_positive_phase(y: OnnxValue) -> OnnxValue:
    """Put a real signal's negative first bin just above the axis, so that its phase is +π.

    Models learn +π there in PyTorch, whose exported atan2 gives -π for an exact 0. ONNX Runtime's
    rounding errors hide that, and Kokoro's sound depends on it.
    """
    places = _counting(y.draft, 2 * y.shape[1]).reshape(*y.shape[1:])
    return where(emit("equal", places, 1), y.narrow(2, 0, 1) * _PHASE_NUDGE, y)


@converts(
    "STFT",
    sized="frame_step frame_length",
    note="A real signal's first bin has an imaginary part of -2⁻⁴⁰ times its real one, so that an "
    "exported `atan2` finds PyTorch's phase.",
)
def stft(
    site: Site,
    signal: OnnxValue,
    frame_step: OnnxValue,
    window: OnnxValue | None = None,
    frame_length: OnnxValue | None = None,
    *,
    onesided: int = 1,
) -> OnnxValue:
    x = signal.cast(DataType.FLOAT32)
    _check_parts(x)
    (batch, samples, parts), [step] = x.shape, frame_step.elements()
    [length] = frame_length.elements() if frame_length else window.shape if window else [samples]
    site.draft.rules.require_size(step, 1, MAX_DIMENSION, outside("frame_step"))
    site.draft.rules.require_size(length, 1, samples, outside("the length of a frame"))
    count = (samples - length) // step + 1
    starts, taps = (_counting(site.draft, n).cast(DataType.INT32) for n in (count, length))
    frames = emit("gather", x, starts.reshape(count, 1) * step + taps, axis=1)
    if window:
        frames *= window.cast(DataType.FLOAT32).reshape(length, 1)
    y = _transform(frames.reshape(batch * count, length, parts), onesided)
    y = _with_positive_phase(y) if parts == 1 else y
    return y.reshape(*replace_axis(y.shape, 0, batch, count)).cast(signal.data_type)
