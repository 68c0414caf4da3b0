"""Expressions that a kernel works out wherever it needs an element, instead of reading them."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from webnn_server.ops.ir.nodes import FunctionCall, Given, Literal, Value, View
from webnn_server.ops.ir.views import is_plain_view, remap
from webnn_server.shaders import library

MOST_CALLS = 24
# The kernels that inline are sums of products, which may flush subnormals anyway.
_PLAIN = {f"{name}_f32": f"plain_{name}_f32" for name in ("add", "sub", "mul", "div")}


class Inlined(NamedTuple):
    value: Value
    leaves: list[Value]  # what it reads, each in its shape


def inline(whole: Value, enters: Callable[[FunctionCall, Value], bool]) -> Inlined:
    """Copy the last calls of an expression for one kernel, with every view moved down to their
    operands.

    `enters` decides whether to copy a call. It gets the call, and the call in the shape of `whole`.
    Every call that depends on a `Given` is copied.
    """
    leaves: list[Value] = []
    calls = 0

    def may_enter(call: FunctionCall) -> bool:
        loops = call.function is not None and library.loops(call.function)
        return calls < MOST_CALLS and not (call.must_store or loops)

    def visit(value: Value, views: tuple[View, ...]) -> Value:
        nonlocal calls
        if isinstance(value, View) and is_plain_view(value):
            return visit(value.source, (value, *views))
        if isinstance(value, Given):
            return Given(whole.shape)
        placed = reduce(lambda x, view: remap(x, view.shape, view.layout), views, value)
        if isinstance(value, FunctionCall) and (
            value.must_fuse or (may_enter(value) and enters(value, placed))
        ):
            calls += 1
            function = _PLAIN.get(value.function or "", value.function)
            copied = FunctionCall(
                value.data_type, function, [visit(x, views) for x in value.inputs]
            )
            copied.must_fuse, copied.origin = True, value.origin
            return copied
        if not isinstance(placed, Literal):
            leaves.append(placed)
        return placed

    return Inlined(visit(whole, ()), leaves)


def fuse_into_reader(value: Value, source: Value) -> None:
    """Have the kernel that reads `value` compute all of it, from `source` and from positions."""
    if value is not source and not value.must_fuse:
        value.must_fuse = True
        for each in value.inputs:
            fuse_into_reader(each, source)
