"""The operators. Importing a family adds its operators to `OPERATORS`."""

from webnn_server.ops import (  # noqa: F401
    activation,
    binary,
    convolution,
    indexing,
    logical,
    matrix,
    movement,
    normalization,
    pooling,
    proposed,
    quantization,
    recurrent,
    reduction,
    resample,
    unary,
    unique,
)
from webnn_server.ops.operator import OPERATORS

__all__ = ["OPERATORS"]
