"""The converters. Importing a family adds its converters to `CONVERTERS`."""

from webnn_server.app.importer.converters import (  # noqa: F401
    activation,
    constants,
    convolution,
    elementwise,
    indexing,
    matrix,
    movement,
    normalization,
    pooling,
    quantization,
    recurrent,
    reduction,
    resize,
)
from webnn_server.app.importer.table import CONVERTERS

__all__ = ["CONVERTERS"]
