"""Faults that are planted in a stand-in, and honest implementations, on published models."""

import json
from functools import cache

import httpx
import pytest

from benchmarks import models
from tests.comparison import stand_ins
from tests.comparison.conftest import as_tensor, side
from tests.servers import running_server
from webnn_server.app.comparison.sides import Server, read_outputs
from webnn_server.app.comparison.tracing import trace
from webnn_server.app.conformance.formats import read_suites
from webnn_server.app.conformance.implementations import InProcess, Remote
from webnn_server.app.conformance.judge import judge_outputs
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.engine.sources import read_graph

LAYER = "/encoder/layer.0"
MODELS = {"minilm": lambda: models.minilm((12, 5)), "resnet18": lambda: models.resnet18(1, 64, 64)}


@cache
def model_named(name):
    model = MODELS[name]()
    return trace(read_graph(model.path), {k: as_tensor(x) for k, x in model.inputs.items()})


@pytest.mark.parametrize(
    ("model", "fault", "places"),
    [
        ("minilm", "wrong_operator", [f"erf [{LAYER}/intermediate/intermediate_act_fn/Erf]"]),
        ("minilm", "float16_sums", [f"matmul [{LAYER}/attention/self/query/MatMul]"]),
        ("minilm", "two_faults", [f"softmax [{LAYER}/attention/self/Softmax]", f"erf [{LAYER}/"]),
        ("resnet18", "wrong_option", ["conv2d [conv1]"]),
        ("resnet18", "wrong_when_fused", ["conv2d [conv1]"]),
    ],
)
def test_each_fault_is_named_once_with_a_small_test(
    compared, engine, tmp_path, model, fault, places
):
    run = getattr(stand_ins, fault)
    report = compared(model_named(model), side(run))
    assert report.differs
    assert [section.kind for section in report.sections] == ["wrong"] * len(places)
    for section, place in zip(report.sections, places, strict=True):
        assert section.lines[0].startswith(place)
    suites = list(read_suites([tmp_path]))
    assert len(suites) == len(places)
    for suite in suites:
        (case,) = suite.cases
        assert len(case.graph["operators"]) == (2 if "fused" in fault else 1)
        assert (tmp_path / f"{suite.name}.json").stat().st_size < 4000
        assert (tmp_path / f"{suite.name}.https.any.js").stat().st_size < 64_000
        assert judge_outputs(case, read_outputs(run(case.graph))).status == "FAIL"
        assert judge_outputs(case, read_outputs(stand_ins.backwards(case.graph))).status == "PASS"
        assert run_case(case, InProcess(engine)).status == "PASS"
        if fault == "wrong_option":
            assert case.graph["operators"][0]["arguments"][-1] == {"options": {"strides": [2, 2]}}
        assert "label" not in json.dumps(case.graph)


@pytest.mark.parametrize("model", MODELS)
def test_sums_in_another_order_are_cleared(compared, tmp_path, model):
    report = compared(model_named(model), stand_ins.backwards)
    assert (report.differs, report.sections, list(tmp_path.iterdir())) == (False, [], [])


@pytest.mark.parametrize("model", MODELS)
def test_our_server_with_the_other_kernels_is_cleared(compared, engine, tmp_path_factory, model):
    variants = {"cpu": "gpu", "gpu": "cpu"}[engine.target.variants]
    with (
        running_server(tmp_path_factory.mktemp("store"), "--variants", variants) as server,
        httpx.Client(base_url=server.url, timeout=600) as client,
    ):
        report = compared(model_named(model), Server(server.url, Remote(client)))
    assert (report.differs, report.sections) == (False, [])
