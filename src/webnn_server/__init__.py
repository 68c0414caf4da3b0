"""webnn-server: WebNN graphs, computed as WGSL in this process or on a server.

    with webnn_server.create_context() as context:
        outputs = context.load("model.onnx").compute(inputs)

What this module exports is public; its submodules are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from webnn_server.app.library.builder import MLGraphBuilder
    from webnn_server.app.library.context import MLContext, create_context
    from webnn_server.app.library.errors import (
        AccessError,
        ContextLostError,
        InvalidError,
        LimitError,
        NotFoundError,
        UnavailableError,
        WebNNError,
    )
    from webnn_server.app.library.graph import MLGraph
    from webnn_server.app.library.onnxruntime.replacing import replace_onnxruntime
    from webnn_server.app.library.onnxruntime.session import InferenceSession
    from webnn_server.app.library.operand import MLOperand
    from webnn_server.app.library.tensor import MLTensor
    from webnn_server.app.library.values import MLOperandDataType, MLOperandDescriptor
else:
    # On first use, since the command and every submodule come through here too.
    def __getattr__(name):
        if name in __all__:
            modules = ("errors", "values", "tensor", "graph", "context", "operand", "builder")
            for module in (*modules, "onnxruntime.replacing"):
                if found := getattr(import_module(f"{__name__}.app.library.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AccessError",
    "ContextLostError",
    "InferenceSession",
    "InvalidError",
    "LimitError",
    "MLContext",
    "MLGraph",
    "MLGraphBuilder",
    "MLOperand",
    "MLOperandDataType",
    "MLOperandDescriptor",
    "MLTensor",
    "NotFoundError",
    "UnavailableError",
    "WebNNError",
    "create_context",
    "replace_onnxruntime",
]
