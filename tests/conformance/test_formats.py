import json
import math
import tracemalloc

import pytest

from tests.conformance.samples import (
    identity_test,
    kernel_case,
    kernel_file,
    legacy_file,
    max_test,
    refusal_test,
    runs_test,
    write,
)
from tests.graphs import operand
from webnn_server.app.conformance import library
from webnn_server.app.conformance.formats import find_suites, read_suite
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.errors import ServiceError, TooLargeError

ONES = {"kind": "cycle", "values": [1]}


def only_test(path):
    (test,) = read_suite(path).to_json()["tests"]
    return test


def test_legacy_format_takes_operator_and_tolerance_from_the_file_name(tmp_path, engine):
    path = write(tmp_path / "max.json", legacy_file())
    test = only_test(path)
    assert test["graph"]["operators"] == [
        {"name": "max", "arguments": [{"a": "a"}, {"b": "b"}], "outputs": "out"}
    ]
    assert test["graph"]["inputs"]["b"]["constant"] is True
    assert test["tolerance"] == {"metricType": "ULP", "value": 0}
    assert run_case(read_suite(path).cases[0], InProcess(engine)).status == "PASS"


@pytest.mark.parametrize(
    ("data", "dtype", "values"),
    [
        ({"kind": "values", "values": [4, 3, 2, 1]}, "float32", [4, 3, 2, 1]),
        ({"kind": "cycle", "values": {"$ref": "#/fixtureArrays/few"}}, "float32", [7, 8, 9, 7]),
        ({"kind": "constant", "value": "NaN"}, "float32", "NaN"),
        ({"kind": "linspace", "start": 1, "end": 2.5}, "float32", [1, 1.5, 2, 2.5]),
        ({"kind": "linspace", "start": 0, "end": 4}, "int32", [0, 1, 3, 4]),
        (
            {"kind": "fillFloat32", "sinStep": 0.5, "cosStep": 2, "scale": 3},
            "float32",
            pytest.approx([3 * (math.sin(i / 2) + math.cos(2 * i)) for i in range(4)]),
        ),
    ],
)
def test_kernel_format_generates_data(tmp_path, data, dtype, values):
    file = kernel_file(kernel_case(data, dtype=dtype), op="Neg", fixtureArrays={"few": [7, 8, 9]})
    assert only_test(write(tmp_path / "k.json", file))["graph"]["inputs"]["x"]["data"] == values


def test_kernel_format_fills_expected_values_from_the_reference(tmp_path):
    halves = kernel_case({"kind": "linspace", "start": 0.5, "end": 3.5})
    test = only_test(write(tmp_path / "k.json", kernel_file(halves)))
    assert test["graph"]["expectedOutputs"]["y"]["data"] == [0, 2, 2, 4]
    assert test["tolerance"] == {"metricType": "ATOL", "value": 1e-5, "relative": 1e-5}


@pytest.mark.parametrize(
    ("op", "shape", "marked"), [("Cos", [4], False), ("Cos", [0], True), ("Cosh", [4], True)]
)
def test_kernel_suite_is_marked_only_if_it_needs_extensions(tmp_path, op, shape, marked):
    path = write(tmp_path / "k.json", kernel_file(kernel_case(ONES, shape), op=op))
    assert read_suite(path).uses_extensions is marked


def test_kernel_inputs_with_their_parameters_names_may_come_in_any_order(tmp_path):
    case = kernel_case(ONES)
    case["inputs"] = {"b": case["inputs"]["x"] | {"data": {"kind": "constant", "value": 3}}}
    case["inputs"]["a"] = kernel_case(ONES)["inputs"]["x"]
    test = only_test(write(tmp_path / "k.json", kernel_file(case, op="Sub")))
    assert test["graph"]["expectedOutputs"]["y"]["data"] == [-2] * 4


def test_a_stated_shape_binds_even_when_the_reference_gives_the_values(tmp_path, engine):
    case = kernel_case(ONES)
    case["outputs"]["y"]["shape"] = [2, 2]
    suite = read_suite(write(tmp_path / "k.json", kernel_file(case)))
    assert run_case(suite.cases[0], InProcess(engine)).status == "FAIL"
    assert "the reference gives float32 [4]" in suite.to_json()["tests"][0]["mistake"]


@pytest.mark.parametrize(
    ("data_type", "shape", "data", "mistake"),
    [
        ("uint8", [1], [300], "is 300; uint8 holds integers from 0 to 255"),
        ("uint32", [2], -1, "is -1; uint32 holds"),
        ("int32", [1], [1.5], "is 1.5; int32 holds"),
        ("float16", [1], [1e6], "float16 ends at"),
        ("float32", [1], ["one"], "expected a number"),
        ("float32", [2, 1], [[1, 2]], "nested data must have shape [2, 1]"),
    ],
)
def test_data_that_does_not_fit_is_the_tests_own_mistake(tmp_path, data_type, shape, data, mistake):
    tensor = {"descriptor": {"dataType": data_type, "shape": shape}, "data": data}
    computed, refused, with_runs = max_test("computed"), refusal_test("refused"), runs_test("runs")
    computed["graph"]["inputs"]["a"] = with_runs["runs"][2]["inputs"]["a"] = tensor
    refused["graph"]["inputs"]["a"] = tensor | {"constant": True}
    for case in read_suite(write(tmp_path / "s.json", [computed, refused, with_runs])).cases:
        verdict = run_case(case, implementation=None)
        assert verdict.status == "FAIL" and mistake in verdict.message
        assert mistake in case.to_json()["mistake"]


def test_bare_nan_and_long_integers_are_respelled_for_clients(tmp_path):
    tests = [
        identity_test("floats", "float32", [math.nan, -math.inf], [math.nan, -math.inf]),
        identity_test("integers", "int64", [2**53 + 1], [2**53 + 1]),
    ]
    served = read_suite(write(tmp_path / "s.json", tests)).to_json()["tests"]
    data = [test["graph"]["inputs"]["x"]["data"] for test in served]
    assert data == [["NaN", "-Infinity"], ["9007199254740993"]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    clean, saved = write(tmp_path / "clean.json", [max_test("é")]), tmp_path / "saved.json"
    text = json.dumps({"tests": [max_test("é")]}, indent=1, ensure_ascii=False)
    saved.write_text(text, encoding, newline="\r\n")
    assert only_test(saved) == only_test(clean)


def test_repeated_names_are_told_apart(tmp_path):
    path = write(tmp_path / "s.json", [max_test(name) for name in ("a", "a (2)", "a", "a")])
    assert [case.name for case in read_suite(path).cases] == ["a", "a (2)", "a (3)", "a (4)"]


def test_suites_of_one_name_are_told_apart_by_folder(tmp_path):
    first, second = (write(tmp_path / folder / "max.json", []) for folder in "ab")
    write(tmp_path / "a" / "._max.json", [])
    found = find_suites([tmp_path, tmp_path / "b" / ".." / "a" / "max.json"])
    assert {name: path.resolve() for name, path in found.items()} == {"max": first, "b.max": second}


def with_expected(output):
    test = max_test("t")
    test["graph"]["expectedOutputs"]["y"] = output
    return [test]


BROKEN = {
    "max.json: not a fixture": {"test": []},
    "max.json#/tests/0 lacks 'graph'": [{"name": "t"}],
    "max.json#/tests/1: a test with expected data needs a tolerance": [
        max_test("a"),
        max_test("b", tolerance=None),
    ],
    "max.json#/tests/0/tolerance/metricType is 'ulps'": [
        max_test("t", tolerance={"metricType": "ulps", "value": 1})
    ],
    "max.json#/tests/0/tolerance/value is -1": [
        max_test("t", tolerance={"metricType": "ULP", "value": -1})
    ],
    "max.json#/tests/0/graph/expectedOutputs/y/data: data has 3 values": [max_test("t", (1, 2, 3))],
    "max.json#/tests/0/graph/expectedOutputs/y/data: value 0 is 300": with_expected(
        operand("int8", [1], [300])
    ),
    "max.json#/tests/0/graph/expectedOutputs/y: the output has rank 70": with_expected(
        operand("int8", [1] * 70, 0)
    ),
    "max.json#/tests/0/expected/data: data has 1 values": legacy_file(expected=[1]),
    "max.json#/cases/0/inputs/x/data/kind is 'noise'; it should be 'values', 'cycle', 'constant'": (
        kernel_file(kernel_case({"kind": "noise"}))
    ),
    "max.json#/cases/0/inputs/x/data lacks 'kind'": kernel_file(kernel_case({"values": [1]})),
    "max.json#/cases/0/inputs/x/data: data has 0 values": kernel_file(
        kernel_case({"kind": "cycle", "values": []})
    ),
    "max.json#/cases/0/inputs/x/data/values: '#/fixtureArrays/no' is not in fixtureArrays": (
        kernel_file(kernel_case({"kind": "values", "values": {"$ref": "#/fixtureArrays/no"}}))
    ),
    "max.json: \"op\" is the operator, but 'Frob' is none": kernel_file(op="ai.onnx.Frob"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_fixture_is_refused_with_place_and_cause(tmp_path, message):
    with pytest.raises(ServiceError) as caught:
        read_suite(write(tmp_path / "max.json", BROKEN[message]))
    assert caught.value.detail.startswith(message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"tests": [', "line 1 column 12"),
        ("", "not valid JSON"),
        ("[" * 700 + "]" * 700, "deeply"),
    ],
    ids=["cut short", "empty", "nested"],
)
def test_broken_json_is_refused(tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(ServiceError, match=rf"^s\.json: .*{message}"):
        read_suite(tmp_path / "s.json")


def huge_reference():
    test = identity_test("t", "float32", [1], None)
    test["graph"]["inputs"]["x"] = operand("float32", [1 << 28], 1)
    return [test]


@pytest.mark.parametrize(
    "content",
    [
        kernel_file(kernel_case(ONES, [1 << 30, 1 << 30])),
        kernel_file(*[kernel_case(ONES, [1 << 20])] * 100),
        huge_reference(),
    ],
    ids=["one tensor", "many tensors", "reference"],
)
def test_sizes_are_checked_before_anything_is_expanded(tmp_path, content):
    path = write(tmp_path / "s.json", content)
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="8388608"):
            read_suite(path).cases[0].expected_tensors()
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_listing_reads_a_file_only_when_it_has_changed(tmp_path, monkeypatch):
    paths = [write(tmp_path / f"{number}.json", [max_test("t")]) for number in range(20)]
    reads = []
    monkeypatch.setattr(library, "read_suite", lambda p, n: reads.append(p) or read_suite(p, n))

    def counts():
        return [library.summarize_suite(path.stem, path)["tests"] for path in paths]

    assert counts() == counts() == [1] * 20
    write(paths[0], [])
    assert counts() == [0] + [1] * 19
    assert reads == [*paths, paths[0]]
