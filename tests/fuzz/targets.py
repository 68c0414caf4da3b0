"""What is fuzzed. `make(rng)` gives an input's bytes, and `check(data)` raises on a fault.

`check` returns a word for how far the input got, which shows that the inputs are not all junk.
"""

import json
import random
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz import seeds, subject
from tests.fuzz.frames import check_message, make_message
from tests.fuzz.graphs import mutate_graph
from tests.fuzz.mutation import EDGES, clone, encode, mutate_bytes, mutate_json, sometimes_damaged
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.conformance.formats import read_suite
from webnn_server.app.errors import ServiceError
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.store import content_id

# Compiling shaders is slow, so one valid graph in this many goes on to the device.
DEVICE_SHARE = 12
# Where compiles are timed, so does every graph of this many operators.
LONG_GRAPH = 8
MAX_TENSOR_BYTES = 1 << 24
BINARY = "application/octet-stream"


@dataclass(frozen=True)
class Target:
    make: Callable
    check: Callable


def _sizes(rng, graph):
    choices = rng.choice([range(6), range(2, 5), range(2, 5), [1, 3, 64, *EDGES[2:5]]])
    return {name: rng.choice(choices) for name in graph.dimensions}


def _assert_serves_rightly(plan, graph, rng):
    """Sizes that meet a plan's guards must be valid, and give the shapes that it expects."""
    for sizes in [plan.evaluate.sizes, *(_sizes(rng, graph) for _ in range(4))]:
        if served := plan.at(sizes):
            assert served.results == with_sizes(graph, sizes).outputs, sizes


def _compute_stored(bundle, graph, sizes):
    path = f"/v1/graphs/{content_id([bundle])}"
    subject.client().post("/v1/graphs", content=bundle, headers={"content-type": BINARY})
    inputs = with_sizes(graph, sizes).inputs
    given = {name: {"descriptor": x.to_json(), "data": 1} for name, x in inputs.items()}
    response = subject.client().post(f"{path}/compute", content=encode({"inputs": given}))
    assert subject.client().delete(path).is_success
    return response


def _check_graph(data, read, content_type):
    engine, rng = subject.engine(), random.Random(zlib.crc32(data))
    try:
        graph = read(data, engine.max_tensor_bytes)
        sizes = _sizes(rng, graph)
        plan = compile_graph(graph, engine.target, sizes)
    except ServiceError as error:
        return subject.refused(error)
    strict_json.dumps(plan.to_json())
    if sizes:
        _assert_serves_rightly(plan, graph, rng)
    descriptors = with_sizes(graph, sizes).descriptors
    if any(d.byte_length > MAX_TENSOR_BYTES for d in descriptors.values()):
        return "compiled"
    stored = b"".join(write_bundle(graph))
    again = content_id(write_bundle(read_bundle(stored)))
    assert again == content_id([stored]), "the stored bundle reads back as another graph"
    # Not by chance, so that an input meets the same fate when it is replayed.
    shapes = repr([(node.operator.name, descriptors.get(node.outputs[0])) for node in graph.nodes])
    is_timed = subject.CLOCK.allowance is not None
    is_long = len(graph.nodes) >= LONG_GRAPH
    if zlib.crc32(shapes.encode()) % DEVICE_SHARE and not (is_timed and is_long):
        return "compiled"
    if is_timed:
        subject.CLOCK.compile_shaders(plan, len(data))
    if sizes:
        response = _compute_stored(stored, graph, sizes)
    else:
        headers = {"content-type": content_type}
        response = subject.client().post("/v1/compute", content=data, headers=headers)
    assert response.status_code < 500, response.text
    return "computed" + " with names" * bool(sizes) if response.is_success else "compiled"


def _graph(rng):
    return mutate_graph(rng, seeds.pick(rng, seeds.graphs()), seeds.pick(rng, seeds.graphs()))


def make_graph(rng):
    return sometimes_damaged(rng, encode(_graph(rng)))


def check_json_graph(data):
    def read(text, max_tensor_bytes):
        return check_graph(strict_json.loads(text), None, max_tensor_bytes)

    return _check_graph(data, read, "application/json")


def _valid_bundle(rng):
    """The header, with its graph parsed, and the tensors' bytes."""
    while True:
        document = clone(seeds.pick(rng, seeds.graphs()))
        for operand in document["inputs"].values():
            operand["constant"] = True
        with suppress(ServiceError):
            bundle = b"".join(write_bundle(check_graph(document)))
            end = 8 + int.from_bytes(bundle[:8], "little")
            return json.loads(bundle[8:end]), bundle[end:]


def make_bundle(rng):
    header, tensors = _valid_bundle(rng)
    donor, move = _valid_bundle(rng)[0], rng.random()
    if move < 0.5:
        for _ in range(rng.choice([1, 1, 2])):
            mutate_json(rng, header, donor)
    elif move < 0.75:
        graph = json.loads(header["__metadata__"]["graph"])
        mutate_json(rng, graph, json.loads(donor["__metadata__"]["graph"]))
        header["__metadata__"]["graph"] = json.dumps(graph)
    else:
        tensors = rng.choice([rng.randbytes(len(tensors)), mutate_bytes(rng, tensors)])
    text = encode(header)
    return sometimes_damaged(rng, len(text).to_bytes(8, "little") + text + tensors)


def check_bundle(data):
    return _check_graph(data, read_bundle, BINARY)


def make_fixture(rng):
    # The first two groups are the formats that are rare among the files.
    groups = rng.choice([seeds.fixtures(), seeds.fixtures()[:2]])
    file, donor = clone(seeds.pick(rng, groups)), seeds.pick(rng, groups)
    for _ in range(rng.choice([1, 1, 2, 3])):
        mutate_json(rng, file, donor)
    return sometimes_damaged(rng, encode(file))


def check_fixture(data):
    """Reads the file, and gives its cases as `GET /v1/wpt/{suite}` does."""
    path = Path(tempfile.gettempdir(), "max.json")  # the older format takes its operator from here
    path.write_bytes(data)
    try:
        strict_json.dumps([case.to_json() for case in read_suite(path).cases])
    except ServiceError as error:
        return subject.refused(error)
    return "read"


TARGETS = {
    "graph": Target(make_graph, check_json_graph),
    "bundle": Target(make_bundle, check_bundle),
    "fixture": Target(make_fixture, check_fixture),
    "frame": Target(make_message, check_message),
}
