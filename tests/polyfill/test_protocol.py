"""The server checks everything again, and a bad client ends only its own context."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.graphs import call, document, operand
from tests.polyfill.sockets import raw_context, socket_url
from tests.servers import running_server
from tests.service.support import wait_until
from webnn_server.app.context import frames
from webnn_server.app.context.frames import encode

X, Y, WIDE, CONSTANT, GRAPH = range(1, 6)
FOUR = {"dataType": "float32", "shape": [4]}
ADD = document(
    {"x": operand("float32", [4]), "c": operand("float32", [4], constant=True)},
    call("add", "y", a="x", b="c"),
)
DISPATCH = {"op": "dispatch", "graph": GRAPH, "inputs": {"x": X}, "outputs": {"y": Y}}


def furnish(context):
    context.send("createTensor", tensor=X, descriptor=FOUR, writable=True)
    context.send("createTensor", tensor=Y, descriptor=FOUR, readable=True)
    context.send("createTensor", tensor=WIDE, descriptor=FOUR | {"shape": [8]})
    context.send("createConstant", tensor=CONSTANT, descriptor=FOUR)
    context.send("write", np.float32([1, 2, 3, 4]).tobytes(), tensor=CONSTANT)
    reply = context.ask("build", json.dumps(ADD).encode(), graph=GRAPH, constants={"c": CONSTANT})
    assert reply == ({"id": 7}, b"")


def assert_works(context):
    context.send("write", np.float32([10] * 4).tobytes(), tensor=X)
    context.send(**DISPATCH)
    assert np.frombuffer(context.ask("read", tensor=Y)[1], np.float32).tolist() == [11, 12, 13, 14]


BAD_MESSAGES = [
    ("text", "must be binary"),
    (b"", "has 0 bytes"),
    (b"\1\2\3", "only 3 bytes"),
    (encode(DISPATCH)[:-1], "claims"),
    (b"\2\0\0\0\0\0\0\0\xff{", "header is invalid"),
    (encode({"op": "compute"}), "header is invalid"),
    (encode({"op": "read", "id": 1, "tensor": -1}), "read.tensor"),
    (encode(DISPATCH, b"data"), "takes no payload"),
    (encode({"op": "destroy", "handle": X}) * 4097, "more than 4096 frames"),
    (encode({"op": "read", "id": 1, "tensor": 99}), "no handle 99"),
    (encode({"op": "read", "id": 1, "tensor": X}), "not readable"),
    (encode({"op": "read", "id": 1, "tensor": CONSTANT}), "not a tensor"),
    (encode({"op": "write", "tensor": Y}, bytes(16)), "not writable"),
    (encode({"op": "write", "tensor": GRAPH}, bytes(16)), "not writable"),
    (encode({"op": "write", "tensor": X}, bytes(24)), "bytes 0 to 24 into 16"),
    (encode({"op": "write", "tensor": X, "offset": 4}, bytes(12)), "multiple of 8"),
    (encode({"op": "write", "tensor": X}, bytes(3)), "multiple of 8"),
    (encode({"op": "createTensor", "tensor": X, "descriptor": FOUR}), "in use"),
    (encode({"op": "build", "graph": 9, "constants": {"c": X}}, b"{}"), "not a constant"),
    (encode(DISPATCH | {"graph": X}), "not a graph"),
    (encode(DISPATCH | {"inputs": {}}), "a dispatch names []"),
    (encode(DISPATCH | {"inputs": {"x": Y}}), "twice"),
    (encode(DISPATCH | {"inputs": {"x": WIDE}}), "float32 [8], not float32 [4]"),
    (
        encode({"op": "write", "tensor": X}, bytes(16))
        + encode({"op": "destroy", "handle": X})
        + encode(DISPATCH),
        f"no handle {X}",
    ),
]


def test_a_bad_message_ends_its_context_only_and_frees_it(server):
    with raw_context(server.client) as bystander:
        furnish(bystander)
        bystander.ask("createTensor", tensor=99, descriptor=FOUR, readable=True)
        wait_until(lambda: server.metric("webnn_contexts") == 1)
        before = server.held_bytes()
        for message, complaint in BAD_MESSAGES:
            with raw_context(server.client) as context:
                furnish(context)
                context.socket.send(message)
                assert complaint in context.receive()[0]["lost"]
                with pytest.raises(ConnectionClosed, match="1008"):
                    context.receive()
            assert_works(bystander)
        assert server.held_bytes() == before


def test_an_invalid_graph_or_tensor_is_refused_and_the_context_lives(server):
    mismatched = ADD | {"inputs": {"x": operand("float32", [4]), "c": operand("float32", [3])}}
    extended = document({"x": operand("float32", [4])}, call("cosh", "y", input="x"))
    with raw_context(server.client) as context:
        furnish(context)
        errors = [
            context.ask("build", json.dumps(mismatched).encode(), graph=10),
            context.ask("build", json.dumps(extended).encode(), graph=11),
            context.ask("build", b"{", graph=12),
            context.ask("createConstant", tensor=13, descriptor=FOUR | {"shape": [0]}),
            context.ask("createTensor", tensor=14, descriptor=FOUR | {"shape": [2**31]}),
        ]
        names = [header["error"]["name"] for header, _ in errors]
        assert names == ["TypeError", "TypeError", "OperationError", "TypeError", "TypeError"]
        assert errors[0][0]["error"]["message"] == "add: shapes [4] and [3] do not broadcast"
        assert_works(context)


def test_closing_with_work_queued_frees_everything(server):
    wait_until(lambda: server.metric("webnn_contexts") == 0)
    before = server.held_bytes(), server.metric("webnn_host_bytes")
    with raw_context(server.client) as context:
        furnish(context)
        context.socket.send(encode(DISPATCH) * 500)
        context.send("build", json.dumps(ADD).encode(), graph=9, constants={"c": CONSTANT})
        context.send("write", bytes(16), tensor=X)
    wait_until(lambda: server.metric("webnn_contexts") == 0)
    assert (server.held_bytes(), server.metric("webnn_host_bytes")) == before


def test_a_client_of_another_version_is_told_which_to_offer(server):
    with (
        connect(socket_url(server.client), subprotocols=["webnn.v0"], proxy=None) as socket,
        pytest.raises(ConnectionClosed, match=r"1002.*webnn\.v1"),
    ):
        socket.recv(120)


@given(st.lists(st.binary(max_size=12) | st.sampled_from([m for m, _ in BAD_MESSAGES[1:8]])))
def test_the_parser_accounts_for_every_byte_or_refuses(pieces):
    message = encode(DISPATCH) + b"".join(pieces)
    try:
        parsed = frames.parse(message)
    except frames.ProtocolError:
        assert message != encode(DISPATCH)
    else:
        assert encode(DISPATCH) * len(parsed) == message


def test_limits_and_the_token_reach_the_page_on_the_path_that_gpus_take(open_page, tmp_path):
    flags = ["--token", "secret", "--variants", "gpu", "--max-contexts", 2]
    flags += ["--max-context-bytes", "4MiB", "--max-operators", 6]
    with running_server(tmp_path, *flags) as limited:
        page = open_page(f"{limited.url}/webnn.js?token=secret")
        outcomes = page.evaluate("""async () => {
          const refusal = (promise) => promise.then(() => "none", (error) => `${error}`);
          const { context, run } = await affine();
          const build = (length, count) => {
            const builder = new MLGraphBuilder(context);
            let y = builder.constant(floats(length), new Float32Array(length));
            while (count--) y = builder.abs(y);
            return builder.build({ y });
          };
          const half = await context.createTensor(floats(600_000));
          const outcomes = [
            await refusal(context.createTensor(floats(600_000))),
            await refusal(build(600_000, 1)),
            await refusal(build(1, 5)),
            await refusal(webnnServer.createML({ token: "wrong" }).createContext()),
          ];
          half.destroy();
          outcomes.push(await refusal(context.createTensor(floats(600_000))));
          self.second = await navigator.ml.createContext();
          return [...outcomes, await refusal(navigator.ml.createContext()), await run([1, 2])];
        }""")
    expected = [
        ("UnknownError", "--max-context-bytes"),
        ("OperationError", "--max-context-bytes"),
        ("OperationError", "--max-operators"),
        ("NotSupportedError", "token"),
        ("none", ""),
        ("NotSupportedError", "--max-contexts"),
    ]
    for outcome, (name, cause) in zip(outcomes, expected, strict=False):
        assert outcome.startswith(name) and cause in outcome
    assert outcomes[-1] == [3, 5]
