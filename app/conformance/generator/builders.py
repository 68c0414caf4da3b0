"""Draws a random valid call of any operator."""

from webnn_server.app.conformance.generator import (  # noqa: F401
    elementwise,
    extensions,
    layers,
    movement,
    proposed,
    reductions,
)
from webnn_server.app.conformance.generator.calls import BUILDERS, SampleCall
from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import Operand
from webnn_server.ops.tensor import Descriptor

# An image needs room for a window to slide.
_IMAGE_ROOM = 4


def first_operand(name: str) -> Operand:
    return next(iter(OPERATORS[name].operands.values()))


def draw_descriptor(draw: Draw, name: str) -> Descriptor:
    limits = first_operand(name)
    extended = OPERATORS[name].is_extension or not draw.portable
    data_type = draw.deal("type", limits.data_types + (limits.extension_types if extended else ()))
    ranks = range(limits.min_rank, limits.max_rank + 1)
    rank = draw.deal("rank", [*ranks, *(rank for rank in (2, 3) if rank in ranks)])
    if limits.min_rank < 4:
        return Descriptor(data_type, draw.shape(rank))
    shapes = sorted((draw.shape(4, _IMAGE_ROOM) for _ in range(3)), key=lambda s: s.count(1))
    return Descriptor(data_type, shapes[0])


def draw_call(draw: Draw, name: str, first: Descriptor | None = None) -> SampleCall:
    """Draw a call of the named operator.

    `first` describes the first operand, and must be within the operator's limits.
    """
    arguments = BUILDERS[name](draw, name, first or draw_descriptor(draw, name))
    return SampleCall(name, {}).changed(**arguments)
