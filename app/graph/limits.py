"""The operator table as the specification's MLOpSupportLimits."""

from typing import Any

from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import ANY, FOUR_BIT_TYPES, Operand


def tensor_limits(operand: Operand) -> dict[str, Any]:
    return {
        "dataTypes": [data_type.value for data_type in operand.data_types],
        "rankRange": {"min": operand.min_rank, "max": operand.max_rank},
    }


def support_limits(max_tensor_bytes: int) -> dict[str, Any]:
    """Return the `MLOpSupportLimits` for graphs that do not use extensions."""
    limits: dict[str, Any] = {
        "preferredInputLayout": "nhwc",
        "maxTensorByteLength": max_tensor_bytes,
        **dict.fromkeys(("input", "constant", "output"), tensor_limits(ANY.plus(*FOUR_BIT_TYPES))),
    }
    for name, kind in sorted(OPERATORS.items()):
        if not kind.is_extension:
            operands = {**kind.operands, **kind.result_limits()}
            limits[name] = {key: tensor_limits(operand) for key, operand in operands.items()}
    return limits
