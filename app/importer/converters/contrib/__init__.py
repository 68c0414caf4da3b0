"""ONNX Runtime's own operators, as its CPU provider computes them. They fill `CONTRIB`."""

from webnn_server.app.importer.converters.contrib import (  # noqa: F401
    attention,
    blocks,
    dynamic_quantization,
    experts,
    fused,
    grouped_attention,
    linear_attention,
    normalization,
    operator_form,
    rotary,
)
