"""Getting a graph into a context: from a builder, from a file or from the server's store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from webnn_server.app.engine.imports import require_onnx
from webnn_server.app.errors import shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import is_bundle, read_bundle, split_graph
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.choices import Choices
from webnn_server.app.library.errors import InvalidError, NotFoundError, translated
from webnn_server.app.library.graph import MLGraph
from webnn_server.app.library.link import Link, Request
from webnn_server.app.library.values import descriptor_from_json, plain
from webnn_server.app.store.files import map_file

Progress = Callable[[int, int], object]
_REPORTED_BYTES = 16 << 20  # the line stands idle at each report


def _write(link: Link, writes: list[Request], on_progress: Progress | None) -> None:
    total = sum(len(request.payload) for request in writes)
    first = sent = reported = 0
    for end, request in enumerate(writes, 1):
        sent += len(request.payload)
        if sent == total or sent - reported >= _REPORTED_BYTES:
            link.ask(*writes[first:end])
            first, reported = end, sent
            if on_progress:
                on_progress(sent, total)


def upload(
    link: Link,
    graph: Graph,
    sent_as: Mapping[str, str] | None = None,
    on_progress: Progress | None = None,
) -> MLGraph:
    """`sent_as` leads from the names that the user knows the outputs by to the graph's."""
    document, constants = split_graph(graph)
    creations = []
    for tensor in constants.values():
        header = {"op": "createConstant", "descriptor": tensor.descriptor.to_json()}
        if tensor.descriptor.byte_length >= link.transport.min_digest_bytes:
            header["digest"] = tensor.digest.hex()
        creations.append(Request({**header, "extensions": graph.extensions}))
    with link.lock:
        held, replies = link.create(creations, "tensor")
        try:
            writes = [
                request
                for handle, tensor, reply in zip(held, constants.values(), replies, strict=True)
                if not reply.header.get("known")
                for request in link.writes(handle, tensor.to_bytes())
            ]
            _write(link, writes, on_progress)
            numbers = {name: handle.number for name, handle in zip(constants, held, strict=True)}
            text = memoryview(strict_json.dumps(document))
            (built,), _ = link.create(
                [Request({"op": "build", "constants": numbers}, text)], "graph"
            )
        finally:
            held.clear()
    sent_as = sent_as or {name: name for name in graph.outputs}
    inputs = {name: descriptor_from_json(x.to_json()) for name, x in graph.inputs.items()}
    outputs = {
        name: descriptor_from_json(graph.outputs[x].to_json()) for name, x in sent_as.items()
    }
    return MLGraph(built, inputs, outputs, sent_as)


def load_stored(link: Link, name: str) -> MLGraph:
    (handle,), (reply,) = link.create([Request({"op": "load", "stored": name})], "graph")

    def ports(described: Mapping[str, Any]) -> dict[str, Any]:
        return {name: descriptor_from_json(each) for name, each in described.items()}

    return MLGraph(handle, ports(reply.header["inputs"]), ports(reply.header["outputs"]))


def _as_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_numbers(item) for item in value]
    return int(value) if isinstance(value, bool) else value


def read_choices(
    dims: Mapping[str, int], values: Mapping[str, ArrayLike], results: Sequence[str]
) -> Choices:
    if not (isinstance(dims, Mapping) and isinstance(values, Mapping)):
        raise InvalidError("dims and values should be dicts, such as {'batch': 1}")
    if not (isinstance(names := plain(results), list) and all(isinstance(x, str) for x in names)):
        raise InvalidError(f"results is {shown(results)}; it should be a list of names")
    with translated():
        choices = Choices.read([f"{name}={size}" for name, size in dims.items()], (), names)
    return replace(choices, values={name: _as_numbers(plain(x)) for name, x in values.items()})


def read_file(path: Path, choices: Choices) -> Graph:
    try:
        with path.open("rb") as file:
            content = map_file(file)
    except FileNotFoundError:
        raise NotFoundError(f"there is no file {path}") from None
    except (OSError, ValueError) as error:
        raise InvalidError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    with translated():
        if is_bundle(content):
            if choices != Choices():
                raise InvalidError(f"{path} is a bundle; only an ONNX file takes these options")
            return read_bundle(content)
        require_onnx()
        from webnn_server.app.importer.model import import_file

        return import_file(path, choices)
