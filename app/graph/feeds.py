"""The tensors that one compute request gives a graph."""

from collections.abc import Collection, Mapping
from typing import Any

from webnn_server.app.errors import InvalidError, lookalike_hint, shown, within
from webnn_server.app.graph.check import read_data
from webnn_server.app.graph.documents import ComputeDocument, TensorDocument, read_document
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.safetensors import RawTensor
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Descriptor


def _check_names(given: Collection[str], inputs: Mapping[str, Descriptor]) -> None:
    for name in given:
        if name not in inputs:
            message = f"the graph has no input {shown(name)}; it has {shown(list(inputs))}"
            raise InvalidError(message + lookalike_hint(name, inputs), ("inputs", name))
    for name, descriptor in inputs.items():
        if name not in given:
            raise InvalidError(f"the input {shown(name)}, {descriptor}, has no data", ("inputs",))


def _read_feed(name: str, descriptor: Descriptor, given: Any, is_wpt_case: bool) -> Tensor:
    if not isinstance(given, dict):
        return read_data(name, descriptor, given)
    tensor = read_document(TensorDocument, {"descriptor": descriptor.to_json(), **given})
    if (stated := tensor.descriptor.to_descriptor()) != descriptor:
        raise InvalidError(
            f"{shown(name)} is {stated}; the graph takes {descriptor}", ("descriptor",)
        )
    if tensor.data is None:
        raise InvalidError(f"the input {shown(name)}, {descriptor}, has no data")
    with within("data"):
        return read_data(name, descriptor, tensor.data, is_wpt_case=is_wpt_case)


def feeds_from_json(
    document: Any, inputs: Mapping[str, Descriptor], *, is_wpt_case: bool = False
) -> dict[str, Tensor]:
    given = read_document(ComputeDocument, document).inputs
    _check_names(given, inputs)
    feeds = {}
    for name, descriptor in inputs.items():
        with within("inputs", name):
            feeds[name] = _read_feed(name, descriptor, given[name], is_wpt_case)
    return feeds


def feeds_from_graph(document: Any, graph: Graph) -> dict[str, Tensor]:
    """The data that a checked graph's own JSON carries for its runtime inputs."""
    given = {name: document["inputs"][name] for name in graph.inputs}
    return feeds_from_json(
        {"inputs": given}, graph.inputs, is_wpt_case="expectedOutputs" in document
    )


def feeds_from_binary(
    given: Mapping[str, RawTensor], inputs: Mapping[str, Descriptor]
) -> dict[str, Tensor]:
    _check_names(given, inputs)
    return {name: given[name].to_tensor(name, descriptor) for name, descriptor in inputs.items()}
