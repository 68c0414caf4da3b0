"""Valid inputs to start from: our own fixtures, and the outside vectors where they are present."""

import json
from functools import cache

from tests import outside
from tests.fuzz.mutation import encode
from webnn_server.app.conformance.formats import BUILT_IN

MAX_SEED_BYTES = 6000
_TENSOR = {"shape": [2], "type": "float32", "data": [1, 2]}
_GENERATORS = [
    {"kind": "values", "values": {"$ref": "#/fixtureArrays/four"}},
    {"kind": "cycle", "values": [1, "NaN"]},
    {"kind": "constant", "value": 1},
    {"kind": "linspace", "start": -1, "end": 1},
    {"kind": "fillFloat32", "sinStep": 0.1, "cosStep": 0.2, "scale": 2},
]
# wpt_fixtures/ is all in one format, so here are the other two.
_OTHER_FORMATS = [
    {"tests": [{"name": "old", "inputs": {"a": _TENSOR, "b": _TENSOR}, "expected": _TENSOR}]},
    {
        "op": "ai.onnx.Cos",
        "fixtureArrays": {"four": [1, 2, 3, 4]},
        "cases": [
            {
                "name": data["kind"],
                "inputs": {"x": {"dtype": "float32", "shape": [2, 2], "data": data}},
                "outputs": {"y": {"dtype": "float32", "shape": [2, 2], "tolerance": 1e-6}},
            }
            for data in _GENERATORS
        ],
    },
]


@cache
def fixtures():
    """For each fixture file, its small cases, each as a file of its own."""
    paths = sorted([*BUILT_IN.glob("*.json"), *outside.FOLDER.glob("*/*.json")])
    groups = []
    for file in [*_OTHER_FORMATS, *(json.loads(path.read_bytes()) for path in paths)]:
        key = "cases" if "cases" in file else "tests"
        singles = (file | {key: [case]} for case in file[key])
        groups.append([single for single in singles if len(encode(single)) < MAX_SEED_BYTES])
    return [group for group in groups if group]


def _request(graph):
    outputs = list(graph.get("expectedOutputs") or graph["outputs"])
    return {k: v for k, v in graph.items() if k != "expectedOutputs"} | {"outputs": outputs}


def _has_names(graphs):
    shapes = (x["descriptor"]["shape"] for graph in graphs for x in graph["inputs"].values())
    return any(isinstance(size, str) for shape in shapes for size in shape)


@cache
def graphs():
    tests = ([file.get("tests", [{}])[0] for file in group] for group in fixtures())
    groups = [
        [_request(test["graph"]) for test in group if "graph" in test and "throws" not in test]
        for group in tests
    ]
    named = [[graph] for group in groups if _has_names(group) for graph in group]
    # The few files of named dimensions hold a case for every operator.
    return [group for group in groups if group and not _has_names(group)] + named


def pick(rng, groups):
    """Each operator as often as any other, however many cases it has."""
    return rng.choice(rng.choice(groups))
