"""Writing graphs for the benchmarks that need no ONNX file."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]


def operand(data_type: str, *shape: int) -> Json:
    return {"descriptor": {"dataType": data_type, "shape": shape}}


def call(name: str, outputs: str | list[str], **arguments: Any) -> Json:
    return {"name": name, "arguments": arguments, "outputs": outputs}


def document(inputs: Mapping[str, Json], *calls: Json) -> Json:
    """The last call's outputs are the graph's."""
    last = calls[-1]["outputs"]
    outputs = [last] if isinstance(last, str) else last
    return {"inputs": inputs, "operators": calls, "outputs": outputs, "extensions": True}
