"""Bundles: a graph and its constants in one safetensors file."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from webnn_server.app.errors import InvalidError, UnreadableError, shown
from webnn_server.app.graph import safetensors, strict_json
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import NO_BYTE_LIMIT
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.settings import Limits

FORMAT_VERSION = "1"
# A ModelProto's IR version and the tag of a further field, alone or as a form's first part.
# A bundle may begin alike, but then has the zeros that end its header's length.
_ONNX = re.compile(
    rb"(--.*?\r\n\r\n)?\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42\x72].(?!\0{4})", re.DOTALL
)


def refuse_onnx(buffer: Any) -> None:
    """Raise an error that explains how to import, if the buffer starts as an ONNX file does."""
    if _ONNX.match(buffer[:1024]):
        raise UnreadableError(
            "this is an ONNX file, not a graph's JSON or a bundle; "
            "POST it to /v1/imports (`curl -F model=@MODEL.onnx`), "
            "or convert it with `webnn-server import MODEL.onnx -o BUNDLE`"
        )


def is_bundle(buffer: Any) -> bool:
    """Return whether the buffer starts as a safetensors file does.

    The rest is not looked at, so that a truncated bundle is later reported as truncated.
    """
    return bytes(buffer[8:9]) == b"{" and safetensors.header_length(buffer) < 1 << 32


def open_bundle(
    buffer: Any, limits: Limits | None = None
) -> tuple[Any, dict[str, safetensors.RawTensor]]:
    """Return a bundle's graph as unchecked JSON, and its tensors as views of `buffer`."""
    tensors, metadata = safetensors.read(buffer, limits)
    if not isinstance(metadata.get("graph"), str):
        raise InvalidError(
            "not a bundle: this safetensors file has weights but no graph under its metadata key "
            "'graph'. Export a PyTorch model to ONNX, with torch.onnx.export or Optimum, and "
            "import that file"
        )
    version = metadata.get("format", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InvalidError(
            f"the bundle's format is {shown(version)}; this server reads '{FORMAT_VERSION}'"
        )
    return strict_json.loads(metadata["graph"], limits), tensors


def read_bundle(
    buffer: Any,
    max_tensor_bytes: int = NO_BYTE_LIMIT,
    check_wanted: Callable[[], None] = lambda: None,
) -> Graph:
    """Read a bundle and check its graph. `check_wanted` may raise to stop the work."""
    return check_graph(*open_bundle(buffer), max_tensor_bytes, check_wanted=check_wanted)


def split_graph(graph: Graph) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return a graph's JSON, and the constants whose data is left out of that JSON."""
    inputs: dict[str, Any] = {name: {"descriptor": d.to_json()} for name, d in graph.inputs.items()}
    attached = {}
    for name, tensor in graph.constants.items():
        # The header alone must tell the shapes, so the constants that decide them are in it.
        is_inline = name in graph.shape_constants or name == safetensors.METADATA
        if is_inline or (tensor.is_filled and tensor.array.size > 1):
            inputs[name] = {**tensor.to_json(compact=True), "constant": True}
        else:
            inputs[name] = {"descriptor": tensor.descriptor.to_json(), "constant": True}
            attached[name] = tensor
    document = {
        "inputs": inputs,
        "operators": [node.to_json() for node in graph.nodes],
        "outputs": list(graph.outputs),
        "extensions": graph.extensions,
    }
    # These are left out where they are empty, so that other graphs keep their ids.
    if graph.optional:
        document["optionalInputs"] = {x: d.to_json()["shape"] for x, d in graph.optional.items()}
    if graph.hints:
        document["dimensionHints"] = sorted(graph.hints)
    return document, attached


def write_bundle(graph: Graph) -> Iterator[bytes | memoryview]:
    """Return a graph's canonical bundle in pieces. Equal graphs give equal bytes."""
    document, attached = split_graph(graph)
    if graph.booleans:
        document["booleans"] = sorted(graph.booleans)
    if graph.metadata:
        document["metadata"] = graph.metadata
    text = json.dumps(document, sort_keys=True, allow_nan=False, separators=(",", ":"))
    return safetensors.write(attached, {"format": FORMAT_VERSION, "graph": text})
