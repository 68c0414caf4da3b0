"""`--result`: the tensors that an import gives, each with an optional NumPy index."""

import ast
import difflib
from collections.abc import Sequence
from dataclasses import replace
from types import EllipsisType

import numpy as np

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.importer.converters.movement import slice_along
from webnn_server.app.importer.element_types import fits_float32
from webnn_server.app.importer.values import OnnxValue, emit, is_carried, require
from webnn_server.ops.sizes import MAX_DIMENSION, is_fixed

Index = tuple[int | slice | EllipsisType | None, ...]
_LONGEST_INDEX = 200


def _integer(node: ast.expr | None) -> int | None:
    number = node and ast.literal_eval(node)
    if number is not None and type(number) is not int:
        raise ValueError
    return number


def _read_index(text: str) -> Index:
    """Parse NumPy's basic indexing, such as `[:, -1:]`. Raises `ValueError` or `SyntaxError`."""
    match ast.parse(f"x{text}" if len(text) <= _LONGEST_INDEX else "0", mode="eval").body:
        case ast.Subscript(ast.Name(), ast.Tuple(items)):
            pass
        case ast.Subscript(ast.Name(), item):
            items = [item]
        case _:
            raise ValueError
    return tuple(
        slice(*map(_integer, (x.lower, x.upper, x.step)))
        if isinstance(x, ast.Slice)
        else ...
        if isinstance(x, ast.Constant) and x.value is ...
        else _integer(x)
        for x in items
    )


def _read_result(flag: str, tensors: Sequence[str]) -> tuple[str, Index]:
    if flag in tensors:
        return flag, ()
    name, bracket, rest = flag.rpartition("[")
    if (name := name.rstrip() if bracket else flag) not in tensors:
        close = ", ".join(map(shown, difflib.get_close_matches(name, tensors)))
        hint = f"; the nearest names are {close}" if close else ""
        raise InvalidError(f"--result: the model's main graph has no tensor {shown(name)}{hint}")
    try:
        return name, _read_index(bracket + rest)
    except (ValueError, SyntaxError, TypeError):
        raise InvalidError(
            f"--result is {shown(flag)}; a name may be followed by whole numbers, slices, "
            "... and None, as in logits[:,-1:]"
        ) from None


def read_results(flags: Sequence[str], tensors: Sequence[str]) -> dict[str, Index]:
    """Return each chosen tensor's index. A tensor that has a flag's exact name wins."""
    results: dict[str, Index] = {}
    for name, index in (_read_result(flag, tensors) for flag in flags):
        if results.setdefault(name, index) != index:
            raise InvalidError(f"--result takes two parts of {shown(name)}; it keeps its name")
    return results


def _sliced(x: OnnxValue, axis: int, taken: slice) -> OnnxValue:
    start, stop, step = taken.start, taken.stop, 1 if taken.step is None else taken.step
    require(step != 0, "a slice's step is 0")
    if step < 0:  # ONNX's own backward slice starts elsewhere when it is out of range
        x = emit("reverse", x, axes=[axis])
        start, stop = (None if index is None else -1 - index for index in (start, stop))
    return slice_along(x, axis, start or 0, MAX_DIMENSION if stop is None else stop, abs(step))


def indexed(x: OnnxValue, index: Index) -> OnnxValue:
    """Apply a basic index. With an open size, a call that lacks an indexed element is refused."""
    count = sum(item is not None and item is not ... for item in index)
    require(count <= x.rank, f"the index has {count} axes, and the tensor {x.rank}")
    require(index.count(...) <= 1, "an index may have one ...")
    axis, whole = 0, x
    for item in index:
        if item is ...:
            axis += x.rank - axis - count
        elif item is None:
            x, axis = x.reshape(*x.shape[:axis], 1, *x.shape[axis:]), axis + 1
        elif isinstance(item, slice):
            x, axis, count = _sliced(x, axis, item), axis + 1, count - 1
        else:
            length, rest = x.shape[axis], (*x.shape[:axis], *x.shape[axis + 1 :])
            is_inside = abs(item) < MAX_DIMENSION and (
                not is_fixed(length) or -length <= item < length
            )
            require(is_inside, f"the index {item} is outside an axis of {length}")
            x, count = x.narrow(axis, item + length * (item < 0), 1).reshape(*rest), count - 1
    if x is whole or not is_carried(whole.dtype):
        return x
    # An output's type still matters: int16 has a port of its own, and float64 must be exact.
    is_exact = whole.dtype == np.float64 and fits_float32(whole)
    return x.carrier() if is_exact else replace(x, dtype=whole.dtype)
