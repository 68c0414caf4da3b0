"""The polyfill's shape rules against the server's, on calls at and around the valid ones."""

import json
import random
from collections import Counter, defaultdict

from tests.polyfill.implementation import for_driver, named_arguments, perform
from webnn_server.app.conformance.formats import BUILT_IN, find_suites, read_suite
from webnn_server.app.context.signatures import signatures
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.calls import WrittenCall
from webnn_server.app.graph.check import GraphBuilder, descriptor_fault
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.ops.tensor import DataType, Descriptor

CALLS_AN_OPERATOR = {"plain": 30, "with arguments": 200}
DATA_TYPES = [data_type.value for data_type in DataType]
INTEGERS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 8193, 2**31 - 1, 2**31, 2**32 - 1]
DOUBLES = [0, -1, 0.1, 0.5, 1, 1.5, 2, 2.5, 127.5, 300, 2049, 2050.5, 65519, 65520, 1e-46, 1e39]
NUMBERS = [*DOUBLES, "NaN", "Infinity", "-Infinity", str(2**63 - 1), str(2**63 - 2), str(-(2**70))]


def seeds():
    """By operator, the built-in fixtures' valid single calls, without their data."""
    found = defaultdict(list)
    for path in find_suites([BUILT_IN]).values():
        for case in read_suite(path).cases:
            operator, *others = case.graph["operators"]
            if not (others or case.throws or case.graph.get("extensions")):
                inputs = {
                    n: {"descriptor": x["descriptor"]} for n, x in case.graph["inputs"].items()
                }
                arguments = {"options": {}} | named_arguments(operator)
                found[operator["name"]].append(json.dumps([inputs, arguments]))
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


def generated_graphs():
    rng, starts = random.Random(1), seeds()
    for signature in signatures():
        is_plain = len(signature["options"]) == len(signature["parameters"]) == 1
        for _ in range(CALLS_AN_OPERATOR["plain" if is_plain else "with arguments"]):
            inputs, arguments = json.loads(rng.choice(starts[signature["name"]]))
            for _ in range(rng.choice([1, 1, 2, 3])):
                mutate(rng, signature, inputs, arguments)
            call = {"name": signature["name"], "arguments": arguments, "outputs": []}
            yield {"inputs": inputs, "operators": [call]}


def on_the_server(graph, max_bytes):
    """The results' descriptors, or the name of the error."""
    builder = GraphBuilder(max_tensor_bytes=max_bytes)
    try:
        for name, operand in graph["inputs"].items():
            data_type, shape = operand["descriptor"]["dataType"], operand["descriptor"]["shape"]
            builder.add_input(name, Descriptor(DataType(data_type), tuple(shape)))
        call = WrittenCall.read(OperatorDocument(**graph["operators"][0]))
        _, results = call.check((), builder.descriptors)
    except InvalidError as error:
        return error.name
    if any(descriptor_fault(result, extensions=False, max_bytes=max_bytes) for result in results):
        return InvalidError.name
    return [result.to_json() for result in results]


def test_both_sides_accept_the_same_calls_and_give_the_same_shapes(webnn):
    max_bytes = webnn.evaluate(
        "async () => (await navigator.ml.createContext()).opSupportLimits().maxTensorByteLength"
    )
    graphs = list(generated_graphs())
    outcomes = perform(webnn, "describe", [for_driver(graph) for graph in graphs])
    disagreements, tally = [], Counter()
    for graph, outcome in zip(graphs, outcomes, strict=True):
        expected = on_the_server(graph, max_bytes)
        actual = outcome.get("name") or list(outcome["outputs"].values())
        tally[graph["operators"][0]["name"], expected == "TypeError"] += 1
        # A fault in the polyfill itself would be a TypeError too.
        is_slip = any(word in outcome.get("message", "") for word in ("undefined", " is not "))
        if actual != expected or is_slip:
            disagreements.append((graph, outcome, expected))
    print(len(graphs), "calls;", sum(n for (_, refused), n in tally.items() if refused), "refused")
    assert disagreements[:5] == []
    assert len(tally) == 2 * len(signatures()), "each operator must be both accepted and refused"
