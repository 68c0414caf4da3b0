"""Getting a graph into a context: from a builder, from a file or from the server's store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from webnn_server.app.engine.descriptions import described_ports
from webnn_server.app.errors import shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import split_graph
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.choices import Choices
from webnn_server.app.library.errors import InvalidError, translated
from webnn_server.app.library.graph import MLGraph
from webnn_server.app.library.link import Channel, Handle, Link
from webnn_server.app.library.transport import Request
from webnn_server.app.library.values import descriptor_from_json, plain

Progress = Callable[[int, int], object]
_REPORTED_BYTES = 16 << 20  # nothing is sent while progress is reported


def _ask(requests: Sequence[Request], channel: Channel) -> None:
    channel.ask(*requests)


def _send_writes(link: Link, writes: list[Request], on_progress: Progress | None) -> None:
    """Send the writes in batches, and report progress on the caller's thread after each."""
    total = sum(len(request.payload) for request in writes)
    first = sent = reported = 0
    for end, request in enumerate(writes, 1):
        sent += len(request.payload)
        if sent == total or sent - reported >= _REPORTED_BYTES:
            link.run(partial(_ask, writes[first:end]))
            first, reported = end, sent
            if on_progress:
                on_progress(sent, total)


def upload(
    link: Link,
    graph: Graph,
    wire_names: Mapping[str, str] | None = None,
    on_progress: Progress | None = None,
) -> MLGraph:
    """Send a graph and its constants to a context, and build it there.

    `wire_names` maps the user's names for the outputs to those in `graph`.
    """
    document, constants = split_graph(graph)
    creations = []
    for tensor in constants.values():
        header = {"op": "createConstant", "descriptor": tensor.descriptor.to_json()}
        if tensor.descriptor.byte_length >= link.transport.min_digest_bytes:
            header["digest"] = tensor.digest.hex()
        creations.append(Request({**header, "extensions": graph.extensions}))
    held, replies = link.run(lambda channel: channel.create(creations, "tensor"))
    try:
        numbers = {name: handle.number for name, handle in zip(constants, held, strict=True)}
        writes = [
            request
            for (name, tensor), reply in zip(constants.items(), replies, strict=True)
            if not reply.header.get("known")
            for request in link.writes(numbers[name], tensor.to_bytes())
        ]
        _send_writes(link, writes, on_progress)
        text = memoryview(strict_json.dumps(document))
        build = Request({"op": "build", "constants": numbers}, text)
        (built,), _ = link.run(lambda channel: channel.create([build], "graph"))
    finally:
        held.clear()  # or a traceback would hold them
    wire_names = wire_names or {name: name for name in graph.outputs}
    outputs = {name: graph.outputs[x] for name, x in wire_names.items()}
    return _as_graph(built, described_ports(replace(graph, outputs=outputs)), wire_names)


def _as_graph(
    handle: Handle, description: Mapping[str, Any], wire_names: Mapping[str, str] | None = None
) -> MLGraph:
    inputs, outputs, optional = (
        {name: descriptor_from_json(each) for name, each in description.get(key, {}).items()}
        for key in ("inputs", "outputs", "optionalInputs")
    )
    return MLGraph(handle, inputs, outputs, wire_names, optional)


def load_stored(link: Link, name: str) -> MLGraph:
    """Load a graph from the server's store, by its name or id."""
    request = Request({"op": "load", "stored": name})
    (handle,), (reply,) = link.run(lambda channel: channel.create([request], "graph"))
    return _as_graph(handle, reply.header)


def _bools_to_ints(value: Any) -> Any:
    if isinstance(value, list):
        return [_bools_to_ints(item) for item in value]
    return int(value) if isinstance(value, bool) else value


def read_choices(
    dims: Mapping[str, int], values: Mapping[str, ArrayLike], results: Sequence[str]
) -> Choices:
    """Check the options of `MLContext.load`, and return them as the importer takes them."""
    if not (isinstance(dims, Mapping) and isinstance(values, Mapping)):
        raise InvalidError("dims and values should be dicts, such as {'batch': 1}")
    if not (isinstance(names := plain(results), list) and all(isinstance(x, str) for x in names)):
        raise InvalidError(f"results is {shown(results)}; it should be a list of names")
    with translated():
        choices = Choices.read([f"{name}={size}" for name, size in dims.items()], (), names)
    return replace(choices, values={name: _bools_to_ints(plain(x)) for name, x in values.items()})
