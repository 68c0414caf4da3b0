"""The `limits` option, which makes the polyfill refuse what a weaker implementation would."""

import json
from urllib.parse import urlencode

import pytest

from webnn_server.app.graph.limits import support_limits
from webnn_server.ops import OPERATORS

REPORTED = "async () => (await navigator.ml.createContext()).opSupportLimits()"
FLOATS = ["float32", "float16"]
# Runs `call` in a new builder, and gives its error as text.
ATTEMPT = """async (call) => {
  const { context, builder: b } = await newBuilder();
  const of = (dataType, ...shape) => ({ dataType, shape });
  const x = (...given) => b.input("x", of(...given));
  try { await eval(call); return "none"; } catch (error) { return String(error); }
}"""


def tensor(data_types, low, high):
    return {"dataTypes": data_types, "rankRange": {"min": low, "max": high}}


def weaker():
    """A browser that lacks much of what the server has, and has a few things that it lacks."""
    floats = tensor(["float32", "float8"], 0, 4)
    return {
        "preferredInputLayout": "nchw",
        "maxTensorByteLength": 1000,
        "input": tensor(["float32", "int32"], 0, 4),
        "constant": tensor(["float32", "int8"], 1, 99),
        "output": tensor(["float32", "uint8"], 1, 3),
        "relu": {"input": floats, "output": floats},
        "cast": {"input": {"dataTypes": ["float32"]}},
        "softmax": {"input": tensor(FLOATS, 0, 0), "output": tensor([], 0, 0)},
        "attention": {"query": floats},
    }


NARROWED = {
    "preferredInputLayout": "nchw",
    "maxTensorByteLength": 1000,
    "input": tensor(["float32", "int32"], 0, 4),
    "constant": tensor(["float32", "int8"], 1, 8),
    "output": tensor(["float32", "uint8"], 1, 3),
    "relu": dict.fromkeys(("input", "output"), tensor(["float32"], 0, 4)),
    "cast": support_limits(0)["cast"] | {"input": tensor(["float32"], 0, 8)},
    "softmax": dict.fromkeys(("input", "output"), tensor([], 1, 1)),
}


@pytest.fixture
def limited(open_page, server):
    return lambda limits: open_page(f"{server.url}/webnn.js?{urlencode({'limits': limits})}")


def check_outcomes(page, expected):
    for call, message in expected.items():
        outcome = page.evaluate(ATTEMPT, call)
        assert outcome.startswith("TypeError" if message else "none"), (call, outcome)
        assert message in outcome, call


def test_the_minimum_is_what_the_specification_requires(limited):
    limits = limited("minimum").evaluate(REPORTED)
    standard = {name for name, x in OPERATORS.items() if not (x.is_extension or x.is_proposed)}
    assert limits.keys() & OPERATORS.keys() == standard
    everything = [*FLOATS, "int32", "int8", "uint8"]
    assert limits["input"] == limits["constant"] == limits["output"] == tensor(everything, 0, 5)
    for place, required in {
        "add.b": tensor([*FLOATS, "int32"], 0, 5),
        "argMax.output": tensor(["int32"], 0, 5),
        "batchNormalization.input": tensor(FLOATS, 3, 5),
        "batchNormalization.mean": tensor(FLOATS, 1, 1),
        "gather.output": tensor(everything, 1, 5),
        "gatherND.output": tensor(everything, 0, 5),
        "lstm.output2": tensor(FLOATS, 4, 4),
        "matmul.a": tensor(FLOATS, 2, 5),
        "reduceProduct.input": tensor(FLOATS, 0, 5),
        "scatterND.indices": tensor(["int32"], 1, 5),
    }.items():
        operator, operand = place.split(".")
        assert limits[operator][operand] == required, place


def test_the_minimum_refuses_the_rest_and_still_computes(limited):
    page = limited("minimum")
    check_outcomes(
        page,
        {
            "x('int64', 2)": "allowed: float32, float16, int32, int8, uint8 (under the polyfill's",
            "x('float32', 1, 1, 1, 1, 1, 1)": "allowed rank: 0 to 5",
            "x('float32', 'n')": "allows no names",
            "b.relu(x('int32', 2))": "relu: input is int32",
            "b.cast(x('int32', 2), 'uint32')": "cast: the output is uint32",
            "b.reshape(x('int8', 1), [1, 1, 1, 1, 1, 1])": "the output has shape",
            "b.squeeze(x('float32', 1))": "the polyfill's limits option lacks the operator",
            "b.constant('int64', 1)": "the constant is int64",
            "context.createTensor(of('int4', 2))": "the tensor is int4",
            "b.reshape(x('int8', 1), [1, 1, 1, 1, 1])": "",
        },
    )
    assert page.evaluate("affine().then(({ run }) => run([1, 2]))") == [3, 5]


def test_saved_limits_hold_each_end_of_a_graph_to_its_own_table(limited):
    page = limited(json.dumps(weaker()))
    assert page.evaluate(REPORTED) == NARROWED
    check_outcomes(
        page,
        {
            "x('int8', 2)": 'the input "x" is int8',
            "x('float32', 251)": "maxTensorByteLength is 1000",
            "b.constant(of('int32', 1), new Int32Array(1))": "the constant is int32",
            "b.constant('float32', 1)": "allowed rank: 1 to 8",
            "b.constant(of('int8', 1, 1, 1, 1, 1), new Int8Array(1))": "",
            "context.createConstantTensor(of('int32', 1), new Int32Array(1))": "tensor is int32",
            "b.build({ y: b.cast(x('float32', 2), 'int32') })": 'outputs["y"] is int32',
            "b.build({ y: b.relu(x('float32', 1, 1, 1, 1)) })": "allowed rank: 1 to 3",
            "b.build({ y: b.cast(x('float32', 2), 'uint8') })": "",
            "b.softmax(x('float32', 2), 0)": "allowed: none",
            "b.tanh(x('float32', 2))": "lacks the operator",
            "context.createTensor(of('int8', 2))": "the tensor is int8",
            "context.createTensor(of('float32', 251))": "maxTensorByteLength is 1000",
            "context.createTensor(of('uint8', 2))": "",
        },
    )


def test_saved_limits_come_as_an_object_as_json_or_as_a_file(webnn):
    text = json.dumps(weaker(), indent=2)
    files = {name: f"\ufeff{text}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")}
    webnn.route(
        "**/saved/*", lambda route: route.fulfill(body=files[route.request.url.split("/")[-1]])
    )
    for limits in (weaker(), f"\ufeff{text}", json.dumps(text), *(f"saved/{x}" for x in files)):
        webnn.evaluate("limits => webnnServer.install({ limits })", limits)
        assert webnn.evaluate(REPORTED) == NARROWED
    webnn.evaluate("webnnServer.install({ limits: new URL('saved/utf-8', location) })")
    assert webnn.evaluate(REPORTED) == NARROWED


def test_the_servers_own_limits_change_nothing(webnn):
    own = webnn.evaluate(REPORTED)
    webnn.evaluate("limits => webnnServer.install({ limits })", own | {"maxTensorByteLength": 2e19})
    assert webnn.evaluate(REPORTED) == own
    check_outcomes(webnn, {"b.shape(x('float32', 'n'))": ""})


def test_a_mistake_in_the_limits_is_named_even_with_a_fallback(webnn):
    for limits, message in [
        ("minimun", 'limits is "minimun", which cannot be read'),
        ("driver.js", 'the limits file "driver.js" is not valid JSON'),
        ("{'input': 1}", "limits is not valid JSON"),
        *((wrong, 'give "minimum", or a saved') for wrong in ("", 5, None, [], {}, "[]")),
        (weaker() | {"input": {"dataTypes": "float32"}}, 'limits.input.dataTypes is "float32"'),
        (weaker() | {"relu": {"input": tensor([], 3, 2)}}, "limits.relu.input.rankRange is"),
        (weaker() | {"relu": None}, "limits.relu is null"),
        (weaker() | {"maxTensorByteLength": -1}, "limits.maxTensorByteLength is -1"),
        (weaker() | {"preferredInputLayout": "hwc"}, "nchw or nhwc"),
    ]:
        call = f"webnnServer.createML({json.dumps({'limits': limits, 'fallback': True})})"
        check_outcomes(webnn, {f"{call}.createContext()": message})
