"""The converters. Importing a family adds its converters to `CONVERTERS`."""

from webnn_server.app.importer.converters import (  # noqa: F401
    activation,
    bitwise,
    constants,
    contrib,
    convolution,
    elementwise,
    fourier,
    indexing,
    integer_products,
    loops,
    matrix,
    movement,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reduction,
    resize,
    sampling,
    selection,
    sequences,
    unpooling,
)
from webnn_server.app.importer.table import CONVERTERS

__all__ = ["CONVERTERS"]
