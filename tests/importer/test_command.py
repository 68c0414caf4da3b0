"""`webnn-server import`: what it writes, and what it says when it cannot."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import onnx
import pytest

from tests.importer.models import computed, from_text, imported, noise
from tests.servers import COMMAND, run_command
from webnn_server.app.cli.import_model import import_model
from webnn_server.app.errors import InvalidError, ServiceError
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.importer.problems import NO_STRINGS

WEIGHTS = noise(3, 400)


def linear():
    return from_text("g (float[batch,3] x) => (float[batch,400] y) { y = MatMul(x, w) }", w=WEIGHTS)


@pytest.fixture
def path(tmp_path):
    onnx.save(linear(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def refusal(model, **dimensions):
    with pytest.raises(InvalidError) as caught:
        imported(model, **dimensions)
    return caught.value.detail


def test_external_data_is_read_from_beside_the_model(tmp_path):
    path, bundle = tmp_path / "model.onnx", tmp_path / "bundle"
    onnx.save(linear(), path, save_as_external_data=True, location="weights.bin")
    import_model(path, bundle, ["batch=2"])
    y = computed(None, read_bundle(bundle.read_bytes()), {"x": noise(2, 3)})["y"]
    np.testing.assert_allclose(y, noise(2, 3) @ WEIGHTS, atol=1e-5)

    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ServiceError, match=r"cannot read the tensor 'w'.*weights\.bin"):
        import_model(path, bundle, ["batch=2"])


def test_one_message_lists_every_problem_and_the_old_bundle_stays(tmp_path):
    model = from_text(
        """g (float[40,40] x, int64[2] shape, float[n,?] open, float[1,1,4,4] image,
        float[1,5] boxes) => (a, b, c, d, e, f, h) {
            [first] one = MaxRoiPool <pooled_shape = [1, 1]> (image, boxes)
            [second] two = MaxRoiPool <pooled_shape = [1, 1]> (one, boxes)
            [joined] a = Cast <to = 8> (two)
            [ranked] axes = ArgMax <axis = 1, keepdims = 0> (x)
            [places] b = ReduceMax(x, axes)
            [folded] some = ReduceSum(x, shape)
            [spread] c = Unsqueeze(some, shape)
            [thin] h = Squeeze(open)
            [foreign] d = local.Fused(open)
            [later] e = Det(d)
            [fine] f = Relu(x)
            [unused] g = Det(x)
        }""",
        opset=26,
    )
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "bundle").write_text("old")
    result = run_command("import", tmp_path / "model.onnx", "-o", tmp_path / "bundle")
    assert result.returncode == 1
    assert [line for line in result.stderr.splitlines() if line.startswith("  ")] == [
        "  --dim n=SIZE  (Squeeze 'thin')",
        "  --dim open:1=SIZE  (Squeeze 'thin')",
        "  --set shape=VALUE  (ReduceSum 'folded', Unsqueeze 'spread')",
        "  ReduceMax: its input axes must be a constant; it depends on 'x'  ('places')",
        "  MaxRoiPool: WebNN has no such operator  ('first', 'second')",
        f"  Cast: {NO_STRINGS}  ('joined')",
        "  local.Fused: not an operator of the ONNX standard in the model's opset  ('foreign')",
        "  Det: WebNN has no such operator  ('later')",
    ]
    assert (tmp_path / "bundle").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "bundle"}


@pytest.mark.parametrize("flag", ["batch=2", "batch=2.0", " batch = 2 "])
def test_a_size_as_people_type_it(path, flag):
    import_model(path, path.with_name("bundle"), [flag])
    assert read_bundle(path.with_name("bundle").read_bytes()).outputs["y"].shape == (2, 400)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((f, "should be NAME=SIZE") for f in (["batch"], ["=2"], ["batch=-1"], ["batch=1.5"])),
        (["batch=1", "batch=2"], "two sizes"),
        (["bacth=1"], "no dimension 'bacth'; it has 'batch'"),
        (["batch=2000000000"], "a tensor holds at most"),
    ],
)
def test_a_wrong_size(path, flags, message):
    with pytest.raises(InvalidError, match=message):
        import_model(path, path.with_name("bundle"), flags)


@pytest.mark.parametrize(
    "content", [b"", b"version 1\noid sha256", linear().SerializeToString()[:99]]
)
def test_a_file_that_is_no_model(path, content):
    path.write_bytes(content)
    with pytest.raises(ServiceError, match="is not an ONNX model, or it is cut short"):
        import_model(path, path.with_name("bundle"), [])


@pytest.mark.parametrize(
    ("name", "message"), [("model.onnx", "would replace the model"), ("no/bundle", "cannot write")]
)
def test_an_output_that_cannot_be_used(path, name, message):
    with pytest.raises(ServiceError, match=message):
        import_model(path, path.parent / name, ["batch=1"])
    assert onnx.load(path) == linear()


def test_without_the_extra_it_says_how_to_install_it(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ServiceError, match=r"pip install -e '\.\[onnx\]'"):
        import_model(path, path.with_name("bundle"), [])


def test_the_server_loads_no_protobuf():
    modules = "webnn_server.app.api.application, webnn_server.app.cli.import_model"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"onnx", "google.protobuf"} & set(loaded)


def test_a_terminal_shows_progress(path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "import", path, "--dim", "batch=1", "-o", path.with_name("bundle")]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert all(step in shown for step in (b"Reading", b"Converting", b"Writing", b"100%"))


def test_names_are_kept_whatever_gives_them():
    model = from_text(
        """g (float[2] "%0", float[1] unused) => ("a/b", again, "%1", shape) {
            "a/b" = Relu("%0")
            again = Identity("a/b")
            "%1" = Identity("%0")
            shape = Shape(again)
        }"""
    )
    graph = imported(model)
    outputs = computed(None, graph, {"%0": [-1, 2], "unused": [0]})
    assert set(graph.inputs) == {"%0", "unused"}
    assert {name: x.tolist() for name, x in outputs.items()} == {
        "a/b": [0, 2],
        "again": [0, 2],
        "%1": [-1, 2],
        "shape": [2],
    }


@pytest.mark.parametrize(("op_type", "needed"), [("Cos", False), ("Cosh", True), ("Unique", True)])
def test_extensions_are_on_only_where_needed(op_type, needed):
    assert imported(from_text(f"g (float[3] x) => (y) {{ y = {op_type}(x) }}")).extensions is needed


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("y = Relu(nowhere)", 22, "no earlier node gives its input 'nowhere'"),
        ("z = Relu(x)", 22, "no node gives it"),
        ("y = Softmax <axis = 7> (x)", 22, "ONNX finds it invalid"),
        ("y = Relu <slope = 2> (x)", 22, "ONNX finds it invalid"),
        ("y = RegexFullMatch(x)", 22, "WebNN has no strings; turn text into numbers"),
        ("y = Relu(x)", 999, "the model has opset 999"),
    ],
)
def test_a_refusal_names_its_cause(body, opset, message):
    assert message in refusal(from_text(f"g (float[3] x) => (y) {{ {body} }}", opset))
