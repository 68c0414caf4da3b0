"""The polyfill's shape rules against the server's, on calls at and around the valid ones."""

import json
import math
import random
import re
from collections import Counter, defaultdict
from functools import cache

import pytest

from tests.polyfill.implementation import for_driver, named_arguments, perform
from webnn_server.app.conformance.formats import BUILT_IN, find_suites, read_suite
from webnn_server.app.context.signatures import signatures
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.calls import WrittenCall
from webnn_server.app.graph.check import GraphBuilder, descriptor_fault, read_data
from webnn_server.app.graph.documents import (
    InputDescriptorDocument,
    OperatorDocument,
    read_document,
)
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType

CALLS_AN_OPERATOR = {"plain": 30, "with arguments": 200}
DATA_TYPES = [data_type.value for data_type in DataType]
INTEGERS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 8193, 2**31 - 1, 2**31, 2**32 - 1]
DOUBLES = [0, -1, 0.1, 0.5, 1, 1.5, 2, 2.5, 127.5, 300, 2049, 2050.5, 65519, 65520, 1e-46, 1e39]
NUMBERS = [*DOUBLES, "NaN", "Infinity", "-Infinity", str(2**63 - 1), str(2**63 - 2), str(-(2**70))]
NAMES = ["m", "n", "k"]
SIGNATURES = {signature["name"]: signature for signature in signatures()}


def operand(shape, data_type="float32", data=None):
    described = {"descriptor": {"dataType": data_type, "shape": list(shape)}}
    return described if data is None else described | {"constant": True, "data": data}


def operator(name, outputs=(), **arguments):
    return {"name": name, "arguments": arguments, "outputs": list(outputs)}


def proposed_seeds():
    """Those of `…Dynamic` operators are made from their twins'."""
    for name, shape, arguments in [
        ("shape", [2, 3], {}),
        ("shape", [5], {}),
        ("squeeze", [1, 3, 1], {}),
        ("squeeze", [1, 3, 1], {"options": {"axes": [2]}}),
        ("unsqueeze", [2, 3], {"axes": [0, 3]}),
        ("reshapeTo2d", [2, 1, 3, 4], {}),
    ]:
        yield name, {"x": operand(shape)}, {"input": "x", **arguments}
    for name in ("modulusFloor", "modulusTruncate"):
        yield name, {"a": operand([2, 1]), "b": operand([3])}, {"a": "a", "b": "b"}
    for data_type, numbers in [
        ("int32", (7, -2, -4)),
        ("int64", (0, 5, 1)),
        ("uint32", (3, 0, 2)),
        ("float32", (0.5, 3, 0.25)),
    ]:
        given = dict(zip(("start", "limit", "delta"), numbers, strict=True))
        inputs = {name: operand([], data_type, number) for name, number in given.items()}
        yield "range", inputs, {name: name for name in given}


@cache
def seeds():
    """By operator, the built-in fixtures' valid single calls, without their data."""
    found = defaultdict(list)
    for path in find_suites([BUILT_IN]).values():
        for case in read_suite(path).cases:
            call, *others = case.graph["operators"]
            if others or case.throws or case.runs or case.graph.get("extensions"):
                continue
            if not OPERATORS[call["name"]].is_proposed:
                inputs = {
                    n: {"descriptor": x["descriptor"]} for n, x in case.graph["inputs"].items()
                }
                arguments = {"options": {}} | named_arguments(call)
                found[call["name"]].append(json.dumps([inputs, arguments]))
    for name, inputs, arguments in proposed_seeds():
        found[name].append(json.dumps([inputs, {"options": {}} | arguments]))
    return found


def nudged(rng, items, fresh):
    """The list with one item added, removed, moved or changed."""
    items, at = list(items), rng.randrange(len(items) + 1)
    change = rng.choice(["add", "remove", "move", "replace", "step", "step"])
    if change == "add" or at == len(items):
        items.insert(at, fresh())
    elif change == "remove":
        del items[at]
    elif change == "move":
        items.append(items.pop(at))
    elif change == "step" and isinstance(items[at], int):
        items[at] = max(0, items[at] + rng.choice([-1, 1]))
    else:
        items[at] = fresh()
    return items


def value_for(rng, kind, inputs, present=None):
    if "anyOf" in kind:
        return value_for(rng, rng.choice(kind["anyOf"]), inputs)
    if "items" in kind:

        def item():
            return value_for(rng, kind["items"], inputs)

        if isinstance(present, list):
            return nudged(rng, present, item)
        return [item() for _ in range(kind.get("minItems") or rng.randrange(5))]
    choices = {
        "operand": list(inputs),
        "dataType": DATA_TYPES,
        "boolean": [False, True],
        "string": kind.get("enum", ["a label"]),
        "integer": [*INTEGERS, -1],
        "number": NUMBERS if kind.get("idl") == "MLNumber" else DOUBLES,
    }
    return rng.choice(choices[kind["type"]])


def mutate(rng, signature, inputs, arguments):
    if rng.random() < 0.5:
        descriptor = rng.choice(list(inputs.values()))["descriptor"]
        if rng.random() < 0.7:
            descriptor["shape"] = nudged(rng, descriptor["shape"], lambda: rng.choice(INTEGERS))
            return
        data_type = rng.choice(DATA_TYPES)
        for changed in rng.choice([[descriptor], [x["descriptor"] for x in inputs.values()]]):
            changed["dataType"] = data_type
        return
    member = rng.choice(signature["parameters"] + signature["options"])
    holder = arguments if member in signature["parameters"] else arguments["options"]
    holder[member["name"]] = value_for(rng, member, inputs, holder.get(member["name"]))


def name_some_sizes(rng, inputs):
    """Mostly as a model would, with one name for one size."""
    shapes = [x["descriptor"]["shape"] for x in inputs.values() if not x.get("constant")]
    sizes = sorted({size for shape in shapes for size in shape})
    names = dict(zip(rng.sample(sizes, min(len(sizes), rng.randint(1, 3))), NAMES, strict=False))
    for shape in shapes:
        for axis, size in enumerate(shape):
            shape[axis] = rng.choice([*[names.get(size, size)] * 7, size, size, rng.choice(NAMES)])


def as_dynamic(rng, name, inputs, arguments, with_names):
    """Moves the twin's lists into operands, and gives the calls that make those."""
    calls = []
    for key in OPERATORS[name].size_operands:
        holder = arguments if key in arguments else arguments["options"]
        if (sizes := holder.get(key)) is None:
            continue
        sizes, holder[key] = sizes if isinstance(sizes, list) else [sizes], f"the {key}"
        source = rng.choice([*["constant"] * 5, *["shape"] * 4, "input"])
        if source == "shape" and sizes and min(sizes) > 0:
            inputs[f"like {key}"] = like = operand(sizes, "uint8")
            if with_names:
                name_some_sizes(rng, {key: like})
            calls.append(operator("shape", [holder[key]], input=f"like {key}"))
        else:
            data = None if source == "input" else sizes
            inputs[holder[key]] = operand([len(sizes)], "int64", data)
    return calls


def can_be_sent(inputs):
    """A constant's data has to be written out, and to suit its type."""
    return all(
        x["descriptor"]["dataType"] in ("float32", "int32", "uint32", "int64")
        and (isinstance(x["data"], list) or x["descriptor"]["shape"] in ([], [1], [2]))
        and (x["descriptor"]["dataType"] != "uint32" or x["data"] >= 0)
        and (x["descriptor"]["dataType"] == "float32" or not isinstance(x["data"], float))
        and x["data"] != []
        for x in inputs.values()
        if x.get("constant")
    )


def generated_calls(with_names):
    rng = random.Random(1)
    for name in SIGNATURES:
        twin = SIGNATURES[name.removesuffix("Dynamic")]
        is_plain = len(twin["options"]) == len(twin["parameters"]) == 1
        for _ in range(CALLS_AN_OPERATOR["plain" if is_plain else "with arguments"]):
            inputs, arguments = json.loads(rng.choice(seeds()[twin["name"]]))
            for _ in range(rng.choice([0, 1, 1, 2] if with_names else [1, 1, 2, 3])):
                mutate(rng, twin, inputs, arguments)
            if with_names:
                name_some_sizes(rng, inputs)
            is_dynamic = twin["name"] != name
            calls = as_dynamic(rng, name, inputs, arguments, with_names) if is_dynamic else []
            if can_be_sent(inputs):
                yield {"inputs": inputs, "operators": [*calls, operator(name, **arguments)]}


def shape_arithmetic(rng):
    """A few steps on a shape and on constants, whose elements end as a result's shape."""
    data_type = rng.choice(["int32", "uint32", "int64"])
    inputs = {"x": operand(rng.choices([1, 2, 6, *NAMES], k=3)), "one": operand([])}
    calls = [
        operator("shape", ["s"], input="x"),
        operator("cast", ["0"], input="s", dataType=data_type),
    ]

    def constant(shape, choices, own_type=data_type):
        name = f"constant {len(inputs)}"
        inputs[name] = operand(shape, own_type, rng.choices(choices, k=math.prod(shape)))
        return name

    numbers, length = [0, 1, 2, 3, 7, *[-1, -4] * (data_type != "uint32")], 3
    for step in range(rng.randint(1, 3)):
        last, result = str(step), [str(step + 1)]
        kind = rng.choice(["arithmetic", "arithmetic", "concat", "slice", "gather", "reverse"])
        if kind == "arithmetic":
            a, b = rng.sample([last, constant(rng.choice([[], [1], [length]]), numbers)], 2)
            name = rng.choice(["add", "sub", "mul", "div", "max", "modulusFloor"])
            calls.append(operator(name, result, a=a, b=b))
        elif kind == "concat":
            parts, length = rng.sample([last, constant([1], numbers)], 2), length + 1
            calls.append(operator(kind, result, inputs=parts, axis=0))
        elif kind == "slice":
            start, stride = rng.randrange(length), rng.choice([1, 2])
            size = rng.randint(1, length - start)
            lists = {"starts": [start], "sizes": [size], "options": {"strides": [stride]}}
            calls.append(operator(kind, result, input=last, **lists))
            length = math.ceil(size / stride)
        elif kind == "gather":
            indices, length = constant([2], range(-4, 4), "int32"), 2
            calls.append(operator(kind, result, input=last, indices=indices))
        else:
            calls.append(operator(kind, result, input=last))
    calls.append(operator("expandDynamic", input="one", newShape=result[0]))
    return {"inputs": inputs, "operators": calls}


def on_the_server(graph, max_bytes):
    """The last call's results, or None if something is refused."""
    builder = GraphBuilder(max_tensor_bytes=max_bytes)
    try:
        for name, given in graph["inputs"].items():
            document = read_document(InputDescriptorDocument, given["descriptor"])
            descriptor = document.to_descriptor(builder.sizing.named)
            if given.get("constant"):
                builder.add_constant(name, read_data(name, descriptor, given["data"]))
            else:
                builder.add_input(name, descriptor)
        *earlier, last = (OperatorDocument(**call) for call in graph["operators"])
        for document in earlier:
            builder.add_operator(document)
        call = WrittenCall.read(last)
        _, results = call.check((), builder.descriptors, builder.values, builder.readings.count)
    except InvalidError:
        return None
    limits = {"extensions": False, "max_bytes": max_bytes, "may_be_empty": call.kind.is_proposed}
    if any(descriptor_fault(result, **limits) for result in results):
        return None
    return [result.to_json() for result in results]


def without_generated_names(results):
    return results and [
        x | {"shape": [n if isinstance(n, int) or n in NAMES else None for n in x["shape"]]}
        for x in results
    ]


def verdicts(page, graphs):
    """Each graph with the polyfill's results and the server's. None is a refusal."""
    max_bytes = page.evaluate(
        "async () => (await navigator.ml.createContext()).opSupportLimits().maxTensorByteLength"
    )
    outcomes = perform(page, "describe", [for_driver(graph) for graph in graphs])
    for graph, outcome in zip(graphs, outcomes, strict=True):
        results = None
        if "outputs" in outcome:
            results = [x for name, x in outcome["outputs"].items() if name.startswith("extra")]
        else:
            assert outcome["name"] == "TypeError"
            # A fault in the polyfill itself would be a TypeError too.
            assert not re.search("undefined| is not |NaN,", outcome["message"]), graph
        yield graph, *map(without_generated_names, (results, on_the_server(graph, max_bytes)))


@pytest.mark.parametrize("with_names", [False, True], ids=["numbers", "names"])
def test_both_sides_accept_the_same_calls_and_give_the_same_shapes(with_names, webnn):
    disagreements, tally, left_to_the_server = [], Counter(), 0
    for graph, ours, theirs in verdicts(webnn, list(generated_calls(with_names))):
        tally[graph["operators"][-1]["name"], ours is None] += 1
        # The server also holds one rule against another, and knows each size's range.
        if with_names and ours and not theirs:
            left_to_the_server += 1
        elif ours != theirs:
            disagreements.append((graph, ours, theirs))
    refused = sum(count for (_, is_refused), count in tally.items() if is_refused)
    print(tally.total(), "calls;", refused, "refused, and", left_to_the_server, "by the server")
    assert disagreements[:5] == []
    assert left_to_the_server < refused / 10
    assert len(tally) == 2 * len(SIGNATURES), "each operator must be both accepted and refused"


def test_what_the_polyfill_knows_of_shape_arithmetic_the_server_knows_too(webnn):
    rng, known = random.Random(1), Counter()
    for graph, ours, theirs in verdicts(webnn, [shape_arithmetic(rng) for _ in range(500)]):
        assert ours or not theirs, graph
        if theirs:
            for size, wanted in zip(ours[0]["shape"], theirs[0]["shape"], strict=True):
                assert size in (None, wanted), graph
                known[type(size)] += 1
    assert min(known[int], known[str], known[type(None)]) > 50
