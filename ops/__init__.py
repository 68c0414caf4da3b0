"""The operators. Importing a family adds its operators to `OPERATORS`."""

from webnn_server.ops import (  # noqa: F401
    activation,
    binary,
    boxes,
    convolution,
    decisions,
    indexing,
    linear_attention,
    logical,
    matrix,
    movement,
    normalization,
    ordering,
    pooling,
    proposed,
    quantization,
    random,
    recurrent,
    reduction,
    resample,
    rules,
    scatter_reduce,
    unary,
    unique,
)
from webnn_server.ops.operator import OPERATORS

__all__ = ["OPERATORS"]
