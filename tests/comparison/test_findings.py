"""Each kind of finding, on small graphs."""

import json

import numpy as np
import pytest

from tests.comparison.conftest import graph_of, side
from tests.comparison.stand_ins import honest, implementation, refused, summing, wrong_operator
from webnn_server.app.comparison.inputs import trace_model
from webnn_server.app.comparison.sides import read_outputs
from webnn_server.app.conformance.formats import read_suites
from webnn_server.app.conformance.judge import judge_outputs
from webnn_server.app.errors import ServiceError, TooLargeError
from webnn_server.app.graph.check import check_graph

X = np.random.default_rng(0).standard_normal((6, 40)).astype(np.float32)


def chain(*names, x=X, **more):
    calls = [(n, f"y{at + 1}", {"input": f"y{at}"}) for at, n in enumerate(names)]
    return graph_of({"y0": x}, *calls, **more)


def titles(report):
    return [section.title for section in report.sections]


def test_a_refused_operator_is_named_and_the_rest_is_still_compared(compared):
    run = implementation(neg=lambda call, _, input: input, erf=refused)
    report = compared(chain("abs", "erf", "neg"), run)
    assert titles(report) == [
        "Wrong in the stand-in: neg",
        "Refused by the stand-in: erf of float32",
    ]
    assert "TypeError: erf is not supported" in report.sections[1].lines
    assert [point.state for point in report.points] == ["right", "refused", "wrong"]


@pytest.mark.parametrize("answer", [None, {"y1": X}, {"y1": {"data": []}}])
def test_an_implementation_that_runs_nothing_cannot_be_compared(compared, answer):
    with pytest.raises(ServiceError, match="ran no operator at all: DataError"):
        compared(chain("abs"), lambda graph: answer)


def test_a_long_refusal_is_cut(compared):
    def wordy(call, _, input):
        raise ValueError("why " * 10_000)

    (section,) = compared(chain("abs", "erf"), implementation(erf=wordy)).sections
    assert len(section.lines[-1]) == 500


def test_the_report_says_where_a_nan_left_nothing_to_compare(compared):
    report = compared(chain("neg", "log", "abs"), honest)
    assert titles(report) == ["Not fully compared: 2 operators with NaN results"]
    assert "first in log [y2]" in report.sections[0].lines[0]


def test_made_up_inputs_avoid_a_nan(tmp_path):
    traced, _ = trace_model(check_graph(chain("log")), tmp_path / "model.onnx", None, ())
    assert np.isfinite(traced.model.values["y1"].array).all()


def test_a_test_has_plain_data_that_an_honest_implementation_passes(compared, tmp_path):
    def on_the_other_axis(call, _, input):
        return call.model_copy(update={"axis": 0}).reference(input)

    def clamped(call, _, input):
        return np.maximum(call.reference(input), 1e-25)

    masked = np.float32([[0.123, -3e38, -3e38], [-3e38, -3e38, -3e38], [np.nan, 1, 1]])
    graph = graph_of({"x": masked}, ("softmax", "y", {"input": "x", "axis": 1}))
    compared(graph, faulty := implementation(softmax=on_the_other_axis))
    ((case,),) = (suite.cases for suite in read_suites([tmp_path]))
    assert all(0.5 <= x <= 2 for x in case.graph["inputs"]["input"]["data"])
    for run, status in (faulty, "FAIL"), (implementation(softmax=clamped), "PASS"):
        assert judge_outputs(case, read_outputs(run(case.graph))).status == status


def test_we_can_be_the_one_that_is_wrong(compared):
    ours = side(wrong_operator)
    ours.name = "us"
    report = compared(chain("abs", "erf", "neg"), honest, here=ours)
    assert (report.differs, titles(report)) == (True, ["Wrong in us: erf"])
    assert report.sections[0].lines[-1].endswith("It fails here too.")


def test_a_group_of_three_is_found_among_others_though_its_error_is_small(compared, tmp_path):
    def run(graph):
        names = " ".join(call["name"] for call in graph["operators"])
        outputs = honest(graph)
        if "abs sqrt neg" in names:
            for output in outputs.values():
                output["data"] = [x * 1.0005 for x in output["data"]]
        return outputs

    report = compared(chain("erf", "tanh", "abs", "sqrt", "neg", "erf", "tanh"), run)
    assert titles(report) == [
        "Wrong in the stand-in: abs + sqrt + neg together, though each is right alone"
    ]
    assert (tmp_path / "abs_sqrt_neg.json").exists()


def test_a_group_that_is_refused_only_together_is_named(compared):
    def run(graph):
        if {"exp", "log"} <= {call["name"] for call in graph["operators"]}:
            raise RuntimeError("the compiler crashed")
        return honest(graph)

    report = compared(chain("abs", "exp", "log", "neg"), run)
    assert titles(report) == ["Refused by the stand-in: exp + log of float32"]


def test_a_model_that_is_too_large_runs_in_parts(compared):
    class Small:
        name = "it"

        def run(self, piece):
            if len(piece.nodes) > 3:
                raise TooLargeError("too many")
            return side(honest).run(piece)

    report = compared(chain(*["neg"] * 10), Small())
    assert (report.differs, titles(report)) == (False, ["it ran the model in parts: too many"])


def test_a_fault_in_one_far_element_survives_the_shrinking(compared, tmp_path):
    x = np.abs(np.random.default_rng(0).standard_normal((300, 300))).astype(np.float32)
    x[211, 47] = -2
    graph = graph_of({"x": x, "two": np.float32(2)}, ("pow", "y", {"a": "x", "b": "two"}))
    compared(graph, implementation(pow=lambda call, _, a, b: np.exp(b * np.log(a))))
    (test,) = json.loads((tmp_path / "pow.json").read_text())["tests"]
    assert min(test["graph"]["inputs"]["a"]["data"]) < 0
    assert len(test["graph"]["inputs"]["a"]["data"]) < 50


def test_a_wrong_shape_is_a_fault(compared):
    def run(graph):
        outputs = honest(graph)
        for output in outputs.values():
            output["descriptor"]["shape"].append(1)
        return outputs

    (section,) = compared(chain("abs"), run).sections
    assert "the output 'y1' is float32 [6, 40, 1], and should be float32 [6, 40]" in section.lines


def test_the_first_float16_overflow_is_named(compared):
    x = np.full((2, 512), 200, np.float16)
    mean = {"options": {"axes": [1], "label": "mean"}}
    graph = graph_of(
        {"x": x}, ("abs", "a", {"input": "x"}), ("reduceMean", "y", {"input": "a"} | mean)
    )
    overflow = compared(graph, implementation(**summing(np.float16, 1))).sections[-1]
    assert overflow.title == "The first float16 overflow in the stand-in"
    assert overflow.lines == ["reduceMean [mean] gives inf, where the reference has 200."]


def test_an_overflow_of_the_model_itself_is_named_and_nobody_is_accused(compared):
    graph = graph_of(
        {"x": np.float16([300, 1, 1, 1]), "tiny": np.float16(1e-3)},
        ("mul", "squares", {"a": "x", "b": "x"}),
        ("reduceMean", "mean", {"input": "squares", "options": {"keepDimensions": True}}),
        ("add", "sum", {"a": "mean", "b": "tiny"}),
        ("sqrt", "root", {"input": "sum"}),
        ("div", "y", {"a": "x", "b": "root"}),
        constants=["tiny"],
    )
    report = compared(graph, honest)
    assert not report.differs
    assert report.sections[0].lines[0].startswith("mul [squares] reaches 90000 in float64")


def test_the_other_side_gets_only_plain_webnn_with_fixed_sizes(compared):
    graph = graph_of(
        {"x": X, "past": np.zeros((0, 40), np.float32)},
        ("concat", "all", {"inputs": ["past", "x"], "axis": 0}),
        ("shape", "sizes", {"input": "all"}),
        ("unsqueeze", "deep", {"input": "all", "axes": [0]}),
        ("atan", "angles", {"input": "deep"}),
        ("reshapeDynamic", "y", {"input": "angles", "newShape": "sizes"}),
        extensions=True,
    )
    seen = set()

    def run(graph):
        seen.update(call["name"] for call in graph["operators"])
        return honest(graph)

    report = compared(graph, run)
    assert seen == {"concat", "reshape"}
    assert (report.differs, titles(report)) == (
        False,
        ["Not compared: 1 operator beyond standard WebNN"],
    )


@pytest.mark.parametrize("name", ["erf.json", "erf.https.any.js"])
def test_an_earlier_test_in_the_folder_is_kept(compared, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for _ in range(2):
        compared(chain("erf"), wrong_operator)
    assert (tmp_path / name).read_text() == "mine"
    assert sorted(x.name for x in tmp_path.iterdir()) == [
        name,
        "erf_2.https.any.js",
        "erf_2.json",
    ]
