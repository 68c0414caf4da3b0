"""matmul and gemm."""

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, mul
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import transpose
from webnn_server.ops.operator import FLOATS, Operator
from webnn_server.ops.parameters import Boolean, Double
from webnn_server.ops.schedules.contraction import matmul
from webnn_server.ops.shapes import broadcast_shapes, check_broadcasts_to
from webnn_server.ops.tensor import Array, Descriptor, Shape
from webnn_server.shaders.target import Target


def _product_shape(a: Shape, b: Shape) -> Shape:
    require(
        a[-1] == b[-2],
        "b",
        f"shapes {list(a)} and {list(b)} do not multiply: a has {a[-1]} columns, b {b[-2]} rows",
    )
    return (*broadcast_shapes(a[:-2], b[:-2], "b"), a[-2], b[-1])


class Matmul(Operator, name="matmul"):
    positional = ("a", "b")
    operands = {"a": FLOATS.from_rank(2), "b": FLOATS.from_rank(2).like("a")}

    def infer(self, a: Descriptor, b: Descriptor) -> Descriptor:
        return a.with_shape(_product_shape(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        return np.matmul(a, b)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return matmul(target, a, b)


class Gemm(Operator, name="gemm"):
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
        product = _scaled(matmul(target, a, b), self.alpha)
        return product if c is None else add(product, _scaled(c, self.beta))


def _scaled(value: Value, factor: float) -> Value:
    return value if factor == 1 else mul(value, factor)
