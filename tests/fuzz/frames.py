"""A context's socket: one message that holds a whole conversation, slightly wrong."""

import json
import struct

from tests.fuzz import subject
from tests.fuzz.mutation import SMALL, TYPES, clone, encode, mutate_json, sometimes_damaged
from tests.graphs import call, document, operand
from webnn_server.app.context import frames
from webnn_server.app.errors import ServiceError

_LAST_ID = 987_654_321
_LAST = frames.encode(
    {
        "op": "createConstant",
        "id": _LAST_ID,
        "tensor": _LAST_ID,
        "descriptor": {"dataType": "uint8", "shape": []},
    }
)


def _conversation(rng):
    """Each request is [header, payload], where a payload is a graph or a number of bytes."""
    data_type, count = rng.choice(["float32", "float16", "int8", "int64"]), rng.choice([1, 3, 16])
    tensor, size = operand(data_type, [count]), count * int(data_type.strip("floatin")) // 8
    graph = document(
        {"x": tensor, "c": tensor | {"constant": True}}, call("add", "y", a="x", b="c")
    )
    return clone(
        [
            [{"op": "createTensor", "id": 1, "tensor": 1, **tensor, "writable": True}, 0],
            [{"op": "createTensor", "tensor": 2, **tensor, "readable": True}, 0],
            [{"op": "createConstant", "tensor": 3, **tensor}, 0],
            [{"op": "write", "tensor": 3, "offset": 0}, size],
            [{"op": "build", "id": 2, "graph": 4, "constants": {"c": 3}}, graph],
            [{"op": "write", "tensor": 1, "offset": 0}, size],
            [{"op": "dispatch", "graph": 4, "inputs": {"x": 1}, "outputs": {"y": 2}}, 0],
            [{"op": "read", "id": 3, "tensor": 2}, 0],
            [{"op": "destroy", "handle": rng.randint(1, 4)}, 0],
        ]
    )


def _frame(header, payload):
    text = encode(header)
    data = b"\1" * payload if type(payload) is int and 0 <= payload < 1 << 20 else encode(payload)
    return struct.pack("<II", len(text), len(data)) + text + data


def make_message(rng):
    requests, donor = _conversation(rng), _conversation(rng)
    for _ in range(rng.choice([1, 1, 2, 4])):
        move, request = rng.random(), rng.choice(requests)
        if move < 0.3:  # out of order, or again: this is what uses a destroyed buffer
            requests.insert(rng.randint(0, len(requests)), clone(request))
        elif move < 0.4:
            requests.remove(request)
        elif move < 0.5:
            shape = rng.choices(SMALL, k=rng.randrange(4))
            tensor = {"tensor": rng.randint(5, 6)}
            made = {"op": "createTensor", "readable": True, "writable": True}
            requests[:0] = [
                [made | tensor | operand(rng.choice(TYPES), shape), 0],
                [{"op": "write"} | tensor, rng.choice(SMALL)],
                [{"op": "read", "id": 4} | tensor, 0],
            ]
        elif move < 0.6:
            request[1] = rng.choice(SMALL)
        else:
            mutate_json(rng, rng.choice([p for p in request if type(p) is dict]), donor)
    return sometimes_damaged(rng, b"".join(_frame(*request) for request in requests))


def _converse(message):
    with subject.client().websocket_connect(
        "ws://localhost/v1/context", [frames.SUBPROTOCOL]
    ) as socket:
        socket.send_bytes(message + _LAST)
        while True:
            for text, _ in frames.split(socket.receive_bytes()):
                header = json.loads(bytes(text))
                if "lost" in header:
                    assert "internal error" not in header["lost"], header
                    return "lost"
                if header.get("id") == _LAST_ID:
                    return "answered"


def check_message(data):
    try:
        frames.parse(data)
    except ServiceError as error:
        return subject.refused(error)
    outcome = _converse(data)
    assert subject.client().get("/readyz").is_success, "the device was lost"
    return outcome
