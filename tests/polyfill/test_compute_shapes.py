"""`computeShapes()`, which the page answers at once, against the server's shape inference."""

import json
import math
import random
from collections import Counter

from tests.polyfill.implementation import for_driver, perform
from tests.polyfill.test_differential import (
    NAMES,
    generated_calls,
    on_the_server,
    operand,
    operator,
    shape_arithmetic,
)
from webnn_server.app.conformance.formats import BUILT_IN, find_suites, read_suite
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import with_sizes

OPEN_SUITES = ("dimensions", "dimensionPatterns")
# The operators that the page computes on small tensors, as docs/polyfill.md lists them.
IN_THE_PAGE = """abs add argMax argMin cast ceil clamp concat cumulativeSum div equal exp expand
    floor gather gatherElements gatherND greater greaterOrEqual identity isInfinite isNaN lesser
    lesserOrEqual linear log logicalAnd logicalNot logicalOr logicalXor matmul max min mul neg
    notEqual pad pow reciprocal reduceMax reduceMean reduceMin reduceProduct reduceSum relu reshape
    reverse roundEven sign slice split sqrt sub tile transpose where"""


def checked_or_none(graph):
    try:
        return check_graph(graph)
    except InvalidError:
        return None


def shapes_at(checked, sizes, max_bytes):
    try:
        outputs = with_sizes(checked, sizes, max_bytes).outputs
    except InvalidError:
        return "TypeError"
    return {name: list(output.shape) for name, output in outputs.items()}


def compared(page, graphs, choose_sizes):
    """Yields each valid graph with a run's input shapes, the page's answer and the server's."""
    max_bytes = page.evaluate(
        "async () => (await navigator.ml.createContext()).opSupportLimits().maxTensorByteLength"
    )
    sent, expected = [], []
    for graph in graphs:
        checked = checked_or_none(graph)
        if not (checked and checked.is_open):
            continue
        used = {name for _, node in checked.live_nodes() for name in node.operand_names}
        shapes = {name: graph["inputs"][name]["descriptor"]["shape"] for name in checked.inputs}
        if shapes.keys() - used:
            continue
        choices = choose_sizes()
        runs = [{x: [sizes.get(n, n) for n in shapes[x]] for x in shapes} for sizes in choices]
        sent.append(for_driver(graph) | {"outputs": graph["outputs"], "runs": runs})
        expected.append((graph, runs, [shapes_at(checked, x, max_bytes) for x in choices]))
    outcomes = perform(page, "computeShapes", sent)
    for (graph, runs, answers), outcome in zip(expected, outcomes, strict=True):
        if "maxTensorByteLength" in outcome.get("message", ""):
            continue
        assert "outputs" in outcome, (graph, outcome)
        for run in zip(runs, outcome["outputs"], answers, strict=True):
            yield graph, *run


def test_every_operator_gives_the_servers_shapes_and_refusals(webnn):
    rng = random.Random(1)
    graphs = [x for x in generated_calls(with_names=True) if rng.random() < 0.1]
    graphs += [shape_arithmetic(rng) for _ in range(100)]
    for graph in graphs:
        count = len(on_the_server(graph, math.inf) or [])
        graph["outputs"] = graph["operators"][-1]["outputs"] = [f"y{n}" for n in range(count)]

    def choose_sizes():
        return [{name: rng.choice([0, 1, 1, 2, 3, 4, 5, 6]) for name in NAMES} for _ in range(8)]

    runs = list(compared(webnn, graphs, choose_sizes))
    assert [run for run in runs if run[2] != run[3]][:3] == []
    refusals = Counter(ours == "TypeError" for _, _, ours, _ in runs)
    assert min(refusals[True], refusals[False]) > 200


def test_the_built_in_runs_get_their_shapes_at_once(webnn):
    def shapes(tensors):
        return {name: x["descriptor"]["shape"] for name, x in tensors.items()}

    suites = [json.loads((BUILT_IN / f"{x}.json").read_text()) for x in OPEN_SUITES]
    cases = [case for suite in suites for case in suite["tests"] if "runs" in case]
    graphs = [
        for_driver(case["graph"])
        | {"outputs": case["graph"]["outputs"], "runs": [shapes(x["inputs"]) for x in case["runs"]]}
        for case in cases
    ]
    assert len(cases) > 100
    for case, outcome in zip(cases, perform(webnn, "computeShapes", graphs), strict=True):
        runs = case["runs"]
        expected = ["TypeError" if "throws" in x else shapes(x["expectedOutputs"]) for x in runs]
        assert outcome == {"outputs": expected}, case["name"]


def with_result_as_shape(case, rng):
    """A fixture's graph on constants, with some of its results' elements as an output's sizes."""
    inputs = {name: x | {"constant": True} for name, x in case.graph["inputs"].items()}
    name, result = rng.choice(list(case.graph["expectedOutputs"].items()))
    count = math.prod(result["descriptor"]["shape"])
    is_float = "float" in result["descriptor"]["dataType"]
    inputs |= {
        "open": operand(["n", *[1] * 7], "uint8"),
        "places": operand([8], "int32", rng.choices(range(count), k=8)),
        "seven": operand([], "int64", 7),
    }
    calls = [
        operator("reshape", ["flat"], input=name, newShape=[count]),
        operator("gather", ["chosen"], input="flat", indices="places"),
        operator("linear", ["scaled"], input="chosen", options={"alpha": 64})
        if is_float
        else operator("identity", ["scaled"], input="chosen"),
        operator("cast", ["whole"], input="scaled", dataType="int64"),
        operator("modulusFloor", ["sizes"], a="whole", b="seven"),
        operator("tileDynamic", ["tiled"], input="open", repetitions="sizes"),
    ]
    return {"inputs": inputs, "operators": [*case.graph["operators"], *calls], "outputs": ["tiled"]}


def test_the_page_does_arithmetic_on_shapes_as_the_server_does(webnn):
    rng, cases = random.Random(1), {name: [] for name in IN_THE_PAGE.split()}
    for path in find_suites([BUILT_IN]).values():
        for case in read_suite(path).cases:
            call, *others = case.graph["operators"]
            if others or case.throws or case.runs or case.graph.get("extensions"):
                continue
            tensors = [*case.graph["inputs"].values(), *case.graph["expectedOutputs"].values()]
            if all("data" in x and 0 < math.prod(x["descriptor"]["shape"]) < 200 for x in tensors):
                cases.get(call["name"], []).append(case)
    chosen = [case for some in cases.values() for case in rng.sample(some, min(len(some), 8))]
    graphs = [with_result_as_shape(case, rng) for case in chosen]
    answered = set()
    for graph, _, ours, theirs in compared(webnn, graphs, lambda: [{"n": 1}]):
        name = graph["operators"][0]["name"]
        if (name, ours) != ("pow", "NotSupportedError"):
            assert ours == theirs, graph
            answered.add(name)
    assert answered == cases.keys()


def test_sizes_may_come_from_constant_tensors_floats_and_dynamic_operators(webnn):
    assert webnn.evaluate("""async () => {
      const { context, builder: b, input, sizes } = await newBuilder();
      const x = input("x", ["n", 3]);
      const scales = await context.createConstantTensor(floats(2), new Float32Array([1.5, 0.4]));
      const scaled = b.ceil(b.mul(b.cast(b.shape(x), "float32"), b.constant(scales)));
      const [zero, one] = [0, 1].map((value) => b.constant("uint32", value));
      const n = b.gather(b.shape(x), zero);
      const digits = b.range(zero, b.constant("uint32", 9), one);
      const last = b.sliceDynamic(digits, b.unsqueeze(n, [0]), sizes([2]));
      const graph = await b.build({
        scaled: b.expandDynamic(b.reduceSum(x), b.cast(scaled, "uint32")),
        sliced: b.tileDynamic(x, last),
      });
      scales.destroy();
      return [3, 4].map((n) => ({ ...graph.computeShapes({ x: [n, 3] }) }));
    }""") == [{"scaled": [5, 2], "sliced": [9, 12]}, {"scaled": [6, 2], "sliced": [16, 15]}]


def test_calls_that_look_alike_keep_their_own_sizes(webnn):
    assert webnn.evaluate("""async () => {
      const { builder: b, input, sizes } = await newBuilder();
      const [x, y] = [input("x", ["n"]), input("y", ["m"])];
      const plus = (operand, amount) => b.add(b.shape(operand), sizes([amount]));
      const data = plus(x, 1); // no size depends on this one
      const halves = b.split(b.shape(input("z", [7, "n"])), 2);
      const counts = [plus(x, 1), plus(x, 2), plus(y, 1), ...halves];
      const tiled = counts.map((count) => b.tileDynamic(x, b.identity(count)));
      const [before, around] = [b.pad(x, [1], [0]), b.pad(x, [1], [1])];
      const graph = await b.build({ ...tiled, data, before, around });
      return Object.values(graph.computeShapes({ x: [2], y: [4], z: [7, 2] })).flat();
    }""") == [6, 8, 10, 14, 4, 1, 3, 4]


def test_arithmetic_that_only_the_server_can_do_must_be_awaited(webnn):
    at_once, awaited = webnn.evaluate("""async () => {
      const { builder: b, input } = await newBuilder();
      const x = input("x", ["n"]);
      const size = b.cast(b.softplus(b.cast(b.shape(x), "float32")), "uint32");
      const graph = await b.build({ y: b.tileDynamic(x, size) });
      const shapes = graph.computeShapes({ x: [5] });
      try { return [shapes.y]; } catch (error) { return [String(error), await shapes]; }
    }""")
    assert at_once.startswith("NotSupportedError")
    assert "await computeShapes()" in at_once
    assert awaited == {"y": [25]}
