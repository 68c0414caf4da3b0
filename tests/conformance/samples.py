"""Small fixtures in each format."""

import json

from tests.graphs import call, operand

EXACT = {"metricType": "ULP", "value": 0}
MARKUP = "<img src=x onerror=\"document.title='hacked'\"></script>"


def max_test(name, expected=(2, 2.5, 3, 4), tolerance=EXACT, names=("a", "b", "y")):
    a, b, y = names
    graph = {
        "inputs": {
            a: operand("float32", [2, 2], [1, 2.5, 3, 4]),
            b: operand("float32", [2], [2, 2], constant=True),
        },
        "operators": [{"name": "max", "arguments": [{"a": a}, {"b": b}], "outputs": y}],
        "expectedOutputs": {y: operand("float32", [2, 2], expected and list(expected))},
    }
    return {"name": name, "graph": graph} | ({"tolerance": tolerance} if tolerance else {})


def descriptor_test(name):
    return max_test(name, expected=None, tolerance=None)


def refusal_test(name, shape=(4,)):
    graph = {
        "inputs": {"a": operand("float32", [2, 3]), "b": operand("float32", shape)},
        "operators": [call("max", "y", a="a", b="b", options={"label": "mask"})],
        "outputs": ["y"],
    }
    return {"name": name, "graph": graph, "throws": "TypeError"}


def runs_test(name, described=9, refused=3, computed=(2, 3)):
    def floats(*shape, data=None):
        descriptor = {"descriptor": {"dataType": "float32", "shape": list(shape)}}
        return descriptor | ({"data": list(data)} if data else {})

    graph = {
        "inputs": {"a": floats("n"), "b": floats("m")},
        "operators": [call("max", "y", a="a", b="b")],
        "outputs": ["y"],
    }
    runs = [
        {"inputs": {"a": floats(1), "b": floats(9)}, "expectedOutputs": {"y": floats(described)}},
        {"inputs": {"a": floats(2), "b": floats(refused)}, "throws": True},
        {
            "inputs": {"a": floats(2, data=[1, 3]), "b": floats(1, data=[2])},
            "expectedOutputs": {"y": floats(2, data=computed)},
        },
    ]
    return {"name": name, "proposed": True, "graph": graph, "tolerance": EXACT, "runs": runs}


def runs_file():
    return [
        runs_test("PASS"),
        runs_test("FAIL value", computed=(2, 4)),
        runs_test("FAIL accepted", refused=2),
        runs_test("FAIL shape", described=8),
    ]


def identity_test(name, data_type, data, expected, tolerance=EXACT):
    graph = {
        "inputs": {"x": operand(data_type, [len(data)], data)},
        "operators": [call("identity", "y", input="x")],
        "expectedOutputs": {"y": operand(data_type, [len(data)], expected)},
    }
    return {"name": name, "graph": graph, "tolerance": tolerance}


def legacy_file(expected=(2, 5)):
    def tensor(data, **more):
        return {"shape": [2], "type": "float32", "data": list(data), **more}

    inputs = {"a": tensor([1, 5]), "b": tensor([2, 2], constant=True)}
    return {"tests": [{"name": "old", "inputs": inputs, "expected": tensor(expected, name="out")}]}


def legacy_tensor(shape, data, data_type="float32", **more):
    return {"shape": shape, "type": data_type, "data": data, **more}


def legacy_test(inputs, expected, **more):
    return {"name": "old", "inputs": inputs, "expected": expected, **more}


def outdated_pad_file():
    """One case that passes, and one with a mode that has been removed."""
    inputs, expected = {"x": legacy_tensor([1], [7])}, legacy_tensor([2], [7, 7])
    test = legacy_test(inputs, expected, beginningPadding=[1], endingPadding=[0])
    return [test | {"name": mode, "options": {"mode": mode}} for mode in ("edge", "symmetric")]


def kernel_case(data, shape=(4,), dtype="float32", **output):
    described = {"dtype": dtype, "shape": list(shape)}
    return {
        "name": "generated",
        "inputs": {"x": described | {"data": data}},
        "outputs": {"y": described | output},
    }


def kernel_file(*cases, op="ai.onnx.Round", **more):
    return {"op": op, "cases": list(cases), **more}


def write(path, content):
    """A list is a file of those tests."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"tests": content} if isinstance(content, list) else content))
    return path
