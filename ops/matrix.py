"""matmul, gemm and the extension `groupedMatmul`."""

import math

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.indexing import clamped_places, place_of
from webnn_server.ops.ir.arithmetic import add, cast, mul, widen
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import broadcast, fill, reshape, transpose
from webnn_server.ops.operator import FLOATS, INDICES, Operator
from webnn_server.ops.parameters import Boolean, Double
from webnn_server.ops.schedules.contraction import grouped_matmul, matmul
from webnn_server.ops.schedules.grouping import group_rows
from webnn_server.ops.schedules.narrow import unrounded
from webnn_server.ops.schedules.pieces import (
    Piece,
    by_pieces,
    in_a_loop,
    is_too_much,
    product_floats,
)
from webnn_server.ops.shapes import broadcast_shapes, check_broadcasts_to, require_equal
from webnn_server.ops.sizes import assume_equal, is_multiple, same
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target


def _product_shape(a: Shape, b: Shape) -> Shape:
    require_equal(
        a[-1],
        b[-2],
        "b",
        f"shapes {list(a)} and {list(b)} do not multiply: a has {a[-1]} columns, b {b[-2]} rows",
    )
    return (*broadcast_shapes(a[:-2], b[:-2], "b"), a[-2], b[-1])


def _scratch_floats(a: Value, b: Value) -> tuple[int, int]:
    """Return the floats of scratch that a product takes for each row of `a`, and for each matrix of
    `b`.
    """
    depth, columns = b.shape[-2:]
    per_row = product_floats(depth, columns)
    if a.data_type is DataType.FLOAT32 and is_multiple(depth, 4) and is_multiple(columns, 4):
        return per_row - round_up(columns, 4), 0  # all but the partial sums lie in place
    packed = 0 if b.is_constant else round_up(depth, 4) * round_up(columns, 4)
    return per_row + round_up(depth, 4), packed


class Product(Operator):
    widens = False  # so that pieces can be taken, and kept, in their own type

    def multiply(self, target: Target, a: Value, b: Value, *addends: Value) -> Value:
        return matmul(target, unrounded(a), unrounded(b))

    def lower_product(self, target: Target, a: Value, b: Value, *addends: Value) -> Value:
        """Multiply everything at once or, if that takes too much scratch, some rows at a time."""
        shape = _product_shape(a.shape, b.shape)
        (per_row, per_matrix), matrices = _scratch_floats(a, b), math.prod(b.shape[:-2])
        floats = per_row * math.prod(shape[:-1]) + per_matrix * matrices
        tensors = (a.size + math.prod(shape)) * a.data_type.bits // 8
        tensors += b.data_bytes or b.buffer_bytes
        # A weight is packed once and whole, so none is cut.
        cuts_weight = a.is_constant or (b.is_constant and not same(matrices, 1))
        is_whole = cuts_weight or in_a_loop(a, b, *addends) or same(floats, 0)
        if is_whole or not is_too_much(target, floats, tensors) or not a.size:
            return self.multiply(target, a, b, *addends)

        def spaced(own: Shape) -> Shape:
            """Insert an axis of 1 before the rows, so that a piece takes as many rows as it can."""
            *batch, rows, columns = (1,) * (len(shape) - len(own)) + own
            return (*batch, 1, rows, columns)

        def compute(piece: Piece) -> Value:
            axes = range(len(piece.starts))
            left, *more = (piece.part_of(reshape(x, spaced(x.shape)), axes) for x in (a, *addends))
            right = piece.part_of(reshape(b, spaced(b.shape)), axes[:-1])
            return cast(self.multiply(target, left, right, *more), a.data_type)

        if not same(matrices, 1):
            per_row += ceil_div(per_matrix, shape[-2])
        return reshape(by_pieces(target, spaced(shape), (1,) * len(shape), per_row, compute), shape)


class Matmul(Product, name="matmul"):
    positional = ("a", "b")
    operands = {"a": FLOATS.from_rank(2), "b": FLOATS.from_rank(2).like("a")}

    def infer(self, a: Descriptor, b: Descriptor) -> Descriptor:
        return a.with_shape(_product_shape(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        return np.matmul(a, b)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return self.lower_product(target, a, b)


class Gemm(Product, name="gemm"):
    positional = ("a", "b")
    operands = {
        "a": FLOATS.at_rank(2),
        "b": FLOATS.at_rank(2).like("a"),
        "c": FLOATS.from_rank(0, 2).like("a"),
    }

    alpha: Double = 1
    beta: Double = 1
    a_transpose: Boolean = False
    b_transpose: Boolean = False

    def infer(self, a: Descriptor, b: Descriptor, c: Descriptor | None = None) -> Descriptor:
        shape = _product_shape(
            a.shape[::-1] if self.a_transpose else a.shape,
            b.shape[::-1] if self.b_transpose else b.shape,
        )
        if c is not None:
            check_broadcasts_to("c", c.shape, shape)
        return a.with_shape(shape)

    def reference(self, a: Array, b: Array, c: Array | None = None) -> Array:
        product = np.matmul(a.T if self.a_transpose else a, b.T if self.b_transpose else b)
        return self.alpha * product + (0 if c is None else self.beta * c)

    def lower(self, target: Target, a: Value, b: Value, c: Value | None = None) -> Value:
        a = transpose(a, (1, 0)) if self.a_transpose else a
        b = transpose(b, (1, 0)) if self.b_transpose else b
        return self.lower_product(target, a, b, *(() if c is None else (c,)))

    def multiply(self, target: Target, a: Value, b: Value, *addends: Value) -> Value:
        product = _scaled(super().multiply(target, a, b), self.alpha)
        return add(product, _scaled(widen(addends[0]), self.beta)) if addends else product


class GroupedMatmul(Operator, name="groupedMatmul"):
    """Multiplies rows by the matrices that indices pick, as the experts of a mixture do.

    `b` is [groups, depth, columns] and `indices` is [tokens, picks]. `a` is [tokens, picks, depth],
    or has one row for all of a token's picks. Indices are read as `gather` reads them.
    """

    is_extension, widens = True, False
    positional = ("a", "b", "indices")
    operands = {
        "a": FLOATS.at_rank(3),
        "b": FLOATS.at_rank(3).like("a"),
        "indices": INDICES.at_rank(2),
    }

    def infer(self, a: Descriptor, b: Descriptor, indices: Descriptor) -> Descriptor:
        require(b.shape[0] or assume_equal(indices.size, 0), "b", "b has no matrix to pick")
        check_broadcasts_to("a", a.shape, (*indices.shape, a.shape[2]))
        return a.with_shape((*indices.shape, _product_shape(a.shape[1:], b.shape[1:])[1]))

    def reference(self, a: Array, b: Array, indices: Array) -> Array:
        rows = np.broadcast_to(a, (*indices.shape, a.shape[2]))
        groups, result = clamped_places(indices, len(b)), np.zeros((*indices.shape, b.shape[2]))
        for group in np.unique(groups):
            result[groups == group] = rows[groups == group] @ b[group]
        return result

    def lower(self, target: Target, a: Value, b: Value, indices: Value) -> Value:
        count, depth, columns = b.shape
        if not b.size:
            return fill(DataType.FLOAT32, 0, (*indices.shape, columns))
        if (key := (GroupedMatmul, count)) not in indices.packings:  # an expert has two products
            groups = reshape(place_of(indices, count), (indices.size,))
            indices.packings[key] = group_rows(target, groups, count)
        rows = reshape(broadcast(widen(a), (*indices.shape, depth)), (indices.size, depth))
        product = grouped_matmul(target, rows, unrounded(b), indices.packings[key])
        return reshape(product, (*indices.shape, columns))


def _scaled(value: Value, factor: float) -> Value:
    return value if factor == 1 else mul(value, factor)
