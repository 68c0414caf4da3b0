"""The command on the device, and those who use what it finds."""

import json
import re
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from cachetools import LRUCache

import webnn_server as ml
from tests.graphs import call, document, operand
from tests.servers import run_command, running_server
from webnn_server.app.cli import tune as command
from webnn_server.app.cli.info import info
from webnn_server.app.engine.tuning_cache import TuningCache
from webnn_server.app.errors import InvalidError
from webnn_server.app.library import local
from webnn_server.app.tuning.probes import probe
from webnn_server.app.tuning.search import Search
from webnn_server.app.tuning.trials import Trials

ADD = document({"x": operand("float32", ["batch", "n"])}, call("add", "y", a="x", b="x"))
UNUSUAL = "@workgroup_size(128)"


@pytest.fixture
def kept(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBNN_TUNING", str(tmp_path / "tuning"))
    monkeypatch.setattr(command.console, "width", 300)
    return TuningCache(tmp_path / "tuning", engine.device.adapter, engine.target.variants)


@pytest.fixture
def graph_file(tmp_path):
    (tmp_path / "add.json").write_text(json.dumps(ADD))
    return tmp_path / "add.json"


def test_tune_reports_and_keeps_its_winners(kept, graph_file, monkeypatch, capsys):
    monkeypatch.setattr(command, "PROBES", ["element-wise"])
    monkeypatch.setattr(command, "SOFTWARE_SCALE", 1)
    monkeypatch.setattr(command, "Search", partial(Search, fields=["map_workgroup"]))
    info()
    assert re.search(r"Tuned +no", capsys.readouterr().out)
    command.tune([graph_file], dim=["n=50000"])
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert "assuming --dim batch=1\n" in printed.out
    for name in ("element-wise", "add.json"):
        assert re.search(rf"{name} +[\d.]+ +[\d.]+ +[\d.]+× +[\d.]+ +[\d.]+", printed.out)
    assert kept.load() is not None
    info()
    assert f"yes, by {kept.path}" in capsys.readouterr().out


def test_bad_arguments_are_refused_before_any_tuning(kept, graph_file):
    with pytest.raises(InvalidError, match="tokens=3"):
        command.tune([graph_file], dim=["tokens=3"])
    graph_file.write_text("{")
    result = run_command("tune", graph_file)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert str(graph_file) in result.stderr
    assert not kept.path.exists()


@pytest.mark.parametrize(
    ("sabotage", "fault"),
    [
        (("store(at, v);", ""), "the result is wrong"),
        (("store(at, v);", "store(at, v * 1.001);"), "the result is wrong"),
        (("store(at, v);", "store(at);"), "(?i)shader"),
    ],
)
def test_a_faulty_candidate_is_caught(engine, monkeypatch, sabotage, fault):
    """A kernel that stores nothing finds in its buffer what the default kernel left there."""
    pipelines, tuning = engine.device.pipelines, engine.target.tuning
    create = engine.device.handle.create_shader_module

    def miscompile(code):
        return create(code=code.replace(*sabotage) if UNUSUAL in code else code)

    monkeypatch.setattr(engine.device.handle, "create_shader_module", miscompile)
    monkeypatch.setattr(pipelines, "_by_source", LRUCache(pipelines._by_source.maxsize))
    workload = probe("element-wise", 1)
    with closing(Trials(engine)) as trials:
        assert trials.of(workload, tuning).fault is None
        assert re.search(fault, trials.of(workload, tuning.but(map_workgroup=128)).fault)
        assert trials.of(workload, tuning.but(strip=2)) is trials.of(workload, tuning)


def test_operations_are_counted_by_their_definitions():
    assert probe("dense layer", 1).operations == 2 * 30 * 124 * 188
    assert probe("grouped convolution", 1).operations == 2 * 6 * 6 * 48 * 9 * (8 + 16 + 24)


def test_serve_runs_the_tuned_kernels(engine, kept, tmp_path):
    kept.save(engine.target.tuning.but(map_workgroup=128))
    with running_server(tmp_path / "store") as server:
        planned = server.client.post("/v1/inspect?dim=batch=1&dim=n=9", json=ADD)
        assert UNUSUAL in planned.text
        assert "kernels, tuned" in server.log.read_text()


def test_the_library_runs_the_tuned_kernels(engine, kept, monkeypatch):
    kept.save(engine.target.tuning.but(map_workgroup=128))
    host, process = local._host.__wrapped__(None)
    monkeypatch.setattr(local, "_host", lambda adapter: (host, process))
    with ml.create_context() as context:
        builder = ml.MLGraphBuilder(context)
        graph = builder.build({"y": builder.neg(builder.input("x", "float32", [3]))})
        assert graph.compute({"x": np.ones(3, "float32")})["y"].tolist() == [-1] * 3
    assert any(UNUSUAL in source for source in host.engine.device.pipelines._by_source)
