"""`replace_onnxruntime`, in programs of their own, and sessions whose server has trouble."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import webnn_server as ml
from tests.importer.models import from_text, noise
from tests.library.test_sessions import DECODER
from tests.servers import free_port, running_server

WITH_ONNXRUNTIME = """
import multiprocessing, sys
import onnxruntime, pytest, webnn_server
from onnxruntime import InferenceSession

class Subclass(InferenceSession):
    def __init__(self, path):
        super().__init__(path, providers=["CPUExecutionProvider"])

def check(session):
    assert isinstance(session, InferenceSession)
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [-1, -2]

def in_worker():
    check(InferenceSession("model.onnx"))

if __name__ == "__main__":
    earlier, held = InferenceSession("model.onnx"), [InferenceSession]
    webnn_server.replace_onnxruntime()
    webnn_server.replace_onnxruntime(sys.argv[1])
    assert InferenceSession is onnxruntime.InferenceSession is webnn_server.InferenceSession
    check(earlier)
    for kind in InferenceSession, Subclass, *held:
        check(kind("model.onnx"))
    with pytest.raises(webnn_server.InvalidError, match="IO binding"):
        onnxruntime.IOBinding(earlier).bind_output("y")
    worker = multiprocessing.get_context("spawn").Process(target=in_worker)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
"""
WITHOUT_ONNXRUNTIME = """
import sys, webnn_server
sys.modules["onnxruntime"] = None
webnn_server.replace_onnxruntime()
from onnxruntime import GraphOptimizationLevel, InferenceSession, RunOptions, SessionOptions

options = SessionOptions()
options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
options.add_free_dimension_override_by_name("n", 2)
session = InferenceSession("model.onnx", options)
print(session.get_inputs()[0].shape, session.run(None, {"x": [1, 2]}, RunOptions())[0])
"""


def run_program(text, folder, *arguments):
    onnx.save(from_text("g (float[n] x) => (y) { y = Neg(x) }"), folder / "model.onnx")
    (folder / "program.py").write_text(text)
    command = [sys.executable, "program.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_every_way_to_a_session_leads_to_the_server(server, tmp_path):
    before = server.metric("webnn_dispatches_total")
    run_program(WITH_ONNXRUNTIME, tmp_path, server.url)
    assert server.metric("webnn_dispatches_total") - before == 5


def test_onnxruntime_need_not_be_installed_and_the_process_exits_cleanly(tmp_path):
    done = run_program(WITHOUT_ONNXRUNTIME, tmp_path)
    assert done.stdout == "[2] [-1. -2.]\n" and "Traceback" not in done.stderr


def test_a_session_outlasts_a_full_device_and_a_restart(tmp_path):
    port, feeds = free_port(), {"new": noise(1, 1, 256), "past": noise(1, 1023, 256)}
    expected = np.concatenate([feeds["past"], feeds["new"]], 1)
    with running_server(tmp_path, "--max-context-bytes=8MiB", port=port) as server:
        session = ml.InferenceSession(DECODER.SerializeToString(), url=server.url)
        *caches, lost = (session.run(["present"], feeds)[0] for _ in range(13))  # 1 MiB each
        assert all(np.array_equal(cache, expected) for cache in caches)
    with pytest.raises(ml.UnavailableError):
        session.run(None, feeds)
    with running_server(tmp_path, port=port):
        assert np.array_equal(session.run(["present"], feeds)[0], expected)
        with pytest.raises(ml.ContextLostError):
            session.run(None, feeds | {"past": lost})
