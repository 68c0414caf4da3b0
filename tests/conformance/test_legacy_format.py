"""WPT's per-operator files, with the comments and the calls that they were published with."""

import json

import pytest

from tests.conformance.samples import legacy_tensor as tensor
from tests.conformance.samples import legacy_test, write
from tests.outside import outside
from webnn_server.app.conformance.formats import read_suite, read_suites
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.errors import ServiceError

X = {"x": tensor([1, 2], [1, 5])}
ROW = {"x": tensor([1, 1, 1, 3], [1, 2, 3])}
PADDING = {"beginningPadding": [0, 1], "endingPadding": [0, 0]}
CEIL = {"windowDimensions": [1, 2], "strides": [1, 2], "roundingType": "ceil"}
ONE = tensor([1], [1], "int64")
PASSING = {
    "reshape": legacy_test(X, tensor([2], [1, 5]), newShape=[2]),
    "cast": legacy_test(X, tensor([1, 2], ["1n", "5n"], "int64"), type="int64"),
    "pad": legacy_test(X, tensor([1, 3], [0, 1, 5]), **dict(reversed(PADDING.items()))),
    "concat": legacy_test([tensor([1], [3]), tensor([1], [4])], tensor([2], [3, 4]), axis=0),
    "split": legacy_test(
        {"x": tensor([2], [1, 5])},
        [tensor([1], [1], name="a"), tensor([1], [5], name="b")],
        splits=2,
    ),
    "max_pool2d": legacy_test(ROW, tensor([1, 1, 1, 2], [2, 3]), options=CEIL),
    "softmax": legacy_test({"x": tensor([1, 2], [3, 3])}, tensor([1, 2], [0.5, 0.5])),
    "arg_max": legacy_test(X, ONE, options={"axes": [1], "selectLastIndex": False}),
    "arg_min": legacy_test({"x": tensor([2], [5, 1])}, tensor([], [1], "int64")),
    "gemm": legacy_test(
        {"a": tensor([1, 1], [2]), "c": tensor([1, 1], [3])}, tensor([1, 1], [10]), options={"c": 4}
    ),
    "sub": legacy_test({"b": tensor([1], [1]), "a": tensor([1], [5])}, tensor([1], [4])),
    "div": legacy_test({"y": tensor([1], [8]), "x": tensor([1], [2])}, tensor([1], [4])),
    "leaky_relu": legacy_test(X, X["x"], type="float32"),
}
REMOVED = [
    ("arg_max", legacy_test(X, ONE), "argMax over other than one axis"),
    ("arg_min", legacy_test(X, ONE, options={"axes": []}), "argMin over other than one axis"),
    ("arg_max", legacy_test(X, ONE, options={"selectLastIndex": True}), "option selectLastIndex"),
    ("pad", legacy_test(X, ONE, **PADDING, options={"mode": "symmetric"}), "mode 'symmetric'"),
    ("max_pool2d", legacy_test(ROW, ONE, options={"autoPad": "same-upper"}), "option autoPad"),
    ("constant", legacy_test({"start": tensor([], 1)}, ONE, outputShape=[1]), "and a step"),
]


@pytest.mark.parametrize("stem", PASSING)
def test_a_call_of_that_time_is_brought_up_to_date(tmp_path, engine, stem):
    (case,) = read_suite(write(tmp_path / f"{stem}.json", [PASSING[stem]])).cases
    verdict = run_case(case, InProcess(engine))
    assert (verdict.status, verdict.message) == ("PASS", None)


@pytest.mark.parametrize(("stem", "test", "reason"), REMOVED)
def test_a_removed_feature_is_not_run_even_from_a_served_copy(tmp_path, stem, test, reason):
    suite = read_suite(write(tmp_path / f"{stem}.json", [test]))
    assert read_suite(write(tmp_path / "copy.json", suite.to_json())).cases == suite.cases
    verdict = run_case(suite.cases[0], implementation=None)
    assert verdict.status == "NOTRUN"
    assert verdict.message.endswith(reason)


@pytest.mark.parametrize(
    ("stem", "test", "message"),
    [
        ("reshape", legacy_test(X, ONE, newshape=[2]), "#/tests/0 lacks 'newShape'"),
        ("concat", legacy_test([ONE, {}], ONE, axis=0), "#/tests/0/inputs/1 lacks 'type'"),
        ("split", legacy_test(X, [tensor([1, 2], [1])], splits=1), "#/tests/0/expected/0/data"),
        ("relu", legacy_test(X, ONE, options={"alfa": 1}), "unknown option 'alfa'"),
    ],
)
def test_a_mistake_is_not_taken_for_a_removed_feature(tmp_path, stem, test, message):
    with pytest.raises(ServiceError, match=message):
        read_suite(write(tmp_path / f"{stem}.json", [test]))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_comments_are_passed_over_but_not_inside_strings(tmp_path, encoding, newline):
    name, path = 'a "//b" /* c */ \\', tmp_path / "relu.json"
    test = json.dumps(legacy_test(X, X["x"]) | {"name": name})
    text = f'// it\'s 5"\n{{"tests": /* [\n " */ [{test} // , {{\n]}} // end'
    path.write_text(text, encoding, newline=newline)
    assert [case.name for case in read_suite(path).cases] == [name]
    path.write_text('/* a\nb */ {"tests" [', encoding, newline=newline)
    with pytest.raises(ServiceError, match="line 2 column 15"):
        read_suite(path)


def test_bigints_are_served_as_plain_integers(tmp_path):
    x = tensor([2], ["-5n", "9007199254740993n"], "int64")
    test = legacy_test({"x": x}, x, options={"minValue": "-9n", "label": "1n"})
    (case,) = read_suite(write(tmp_path / "clamp.json", [test])).cases
    assert case.graph["inputs"]["x"]["data"] == [-5, "9007199254740993"]
    assert case.graph["operators"][0]["arguments"][1]["options"] == {"minValue": -9, "label": "1n"}


def test_published_files_pass_but_for_removed_features(engine):
    suites = list(read_suites([outside("wpt-2024")]))
    assert [suite.error for suite in suites] == [None] * 10
    verdicts = [(s.name, run_case(case, InProcess(engine))) for s in suites for case in s.cases]
    others = [(name, verdict.status) for name, verdict in verdicts if verdict.status != "PASS"]
    assert others == [("arg_max", "NOTRUN")] * 18 + [("pad", "NOTRUN")]
    assert len(verdicts) == 216
