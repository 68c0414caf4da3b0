"""`InferenceSession`, against ONNX Runtime's own."""

import copy
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

import webnn_server as ml
from tests.importer.models import from_text, imported, noise
from tests.service.support import wait_until
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.library.link import Channel

MIXED = from_text(
    """g (float[n, ?] x, bool[2] b, int64[2] i, float16[2] h, float[1] k)
        => (float[n, m] y, bool[2] c, j, float16[2] g) {
        y = Mul(x, k)  c = Not(b)  j = Neg(i)  g = Abs(h)
    }""",
    k=np.float32([2]),
)
onnx.helper.set_model_props(MIXED, {"character": "a\n字"})
MIXED.producer_name, MIXED.doc_string = "a test", "mixed types"
FEEDS = {
    "x": noise(2, 3),
    "b": np.array([True, False]),
    "i": np.array([2**40, -1]),
    "h": np.float16([-1.5, 2]),
}
DECODER = from_text(
    """g (float[b, 1, 256] new, float[b, p, 256] past)
        => (float[b, 1, 1] top, float[b, t, 256] present) {
        present = Concat <axis = 1> (past, new)
        top = ReduceMax(present, axes)
    }""",
    axes=np.array([1, 2]),
)


@pytest.fixture
def session(place):
    """Opens a session as ONNX Runtime's class does, in this process and then on a server."""
    return partial(ml.InferenceSession, url=place[0] if place else None)


def both(session, model, options=None):
    content = model.SerializeToString()
    return session(content, options), onnxruntime.InferenceSession(content, options)


def assert_same(ours, theirs):
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)
        assert isinstance(actual, np.ndarray) and actual.flags.writeable


def assert_same_ports(ours, theirs):
    for method in "get_inputs", "get_outputs", "get_overridable_initializers":
        actual, expected = (
            [(x.name, x.type, x.shape) for x in getattr(each, method)()] for each in (ours, theirs)
        )
        assert actual == expected


def test_it_describes_a_model_as_onnx_runtime_does(session):
    ours, theirs = both(session, MIXED)
    assert_same_ports(ours, theirs)
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    assert ours.get_providers() == list(ours.get_provider_options()) == ["WebNNExecutionProvider"]
    assert isinstance(ours.get_session_options(), onnxruntime.SessionOptions)


def test_runs_give_onnx_runtimes_values_and_types(session):
    ours, theirs = both(session, MIXED)
    lists = {name: FEEDS[name].tolist() for name in ("x", "b", "i")}
    strided = {"x": noise(3, 4).T[::2], "k": None}
    wrapped = {"x": onnxruntime.OrtValue.ortvalue_from_numpy(noise(1, 2))}
    for names, changes in [
        (None, {}),
        ([], lists),
        (["j", "y", "j"], strided),
        (["y"], {"k": np.float32([-3])}),
        (("c", "y"), wrapped),
        (["y"], {"x": noise(0, 3)}),
    ]:
        arguments = names, FEEDS | changes, onnxruntime.RunOptions()
        assert_same(ours.run(*arguments), theirs.run(*arguments))


def test_threads_share_a_session(session):
    ours = session(MIXED.SerializeToString())
    inputs = [noise(2, 3) + number for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: ours.run(["y"], FEEDS | {"x": x})[0], inputs)
    assert_same(results, [x * 2 for x in inputs])


@pytest.mark.parametrize(
    ("names", "changes", "message"),
    [
        (["z"], {}, "no output 'z'"),
        ("y", {}, "a list of the outputs' names"),
        (None, {"z": [1]}, "no input 'z'"),
        (None, {"x": None}, r"\['x'\] are missing"),
        (None, {"x": np.ones((2, 3))}, "is float64; the model takes float32"),
        (None, {"b": np.uint8([1, 0])}, "is uint8; the model takes bool"),
        (None, {"k": noise(3)}, r"is \[3\]; the model takes \[1\]"),
        (None, {"x": [[1], [2, 3]]}, "not an array of float32"),
    ],
)
def test_a_wrong_run_is_refused(names, changes, message):
    with pytest.raises(ml.InvalidError, match=message):
        ml.InferenceSession(MIXED.SerializeToString()).run(names, FEEDS | changes)


def test_a_model_is_a_path_a_bundle_or_bytes_with_a_data_folder(tmp_path):
    path, bundle, model = tmp_path / "model.onnx", tmp_path / "bundle", copy.deepcopy(MIXED)
    bundle.write_bytes(b"".join(write_bundle(imported(model))))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    options = onnxruntime.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(tmp_path))
    expected = onnxruntime.InferenceSession(path).run(None, FEEDS)
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    for given in path, str(path), bundle, path.read_bytes():
        ours = ml.InferenceSession(given, options, providers)
        assert_same(ours.run(None, FEEDS), expected)
        assert ours.get_modelmeta().custom_metadata_map == {"character": "a\n字"}
    with pytest.raises(ml.NotFoundError, match="absent"):
        ml.InferenceSession(tmp_path / "absent")
    with pytest.raises(ml.InvalidError, match="not an ONNX model"):
        ml.InferenceSession(b"")
    strings = from_text("g (string[1] x) => (string[1] y) { y = StringConcat(x, x) }")
    with pytest.raises(ml.InvalidError, match="string"):
        ml.InferenceSession(strings.SerializeToString())


def test_free_dimensions_are_overridden_by_name_and_by_denotation():
    model, options = copy.deepcopy(MIXED), onnxruntime.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_name("absent", 7)
    options.add_free_dimension_override_by_denotation("DATA_FEATURE", 3)
    ours, theirs = both(ml.InferenceSession, model, options)
    assert ours.get_inputs()[0].shape == [2, 3]
    assert_same_ports(ours, theirs)
    assert_same(ours.run(None, FEEDS), theirs.run(None, FEEDS))
    with pytest.raises(ml.InvalidError, match=r"the model takes \[2, 3\]"):
        ours.run(None, FEEDS | {"x": noise(1, 3)})


def test_options_that_would_change_a_result_are_refused(tmp_path):
    content, weight = MIXED.SerializeToString(), onnxruntime.OrtValue.ortvalue_from_numpy(noise(1))
    for change in [
        lambda options: options.add_initializer("k", weight),
        lambda options: options.add_external_initializers(["k"], [weight]),
        lambda options: setattr(options, "optimized_model_filepath", str(tmp_path / "optimized")),
        lambda options: setattr(options, "enable_profiling", True),
    ]:
        change(options := onnxruntime.SessionOptions())
        with pytest.raises(ml.InvalidError, match="not supported"):
            ml.InferenceSession(content, options)

    ours, options = ml.InferenceSession(content), onnxruntime.RunOptions()
    saved, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    saved.set_parameters({"k": weight})
    saved.export_adapter(str(tmp_path / "adapter"))
    adapter.Load(str(tmp_path / "adapter"))
    options.add_active_adapter(adapter)
    with pytest.raises(ml.InvalidError, match="add_active_adapter"):
        ours.run(None, FEEDS, options)
    options.terminate = True
    with pytest.raises(ml.WebNNError, match="terminate"):
        ours.run(None, FEEDS, options)
    with pytest.raises(ml.InvalidError, match="IO binding"):
        ours.io_binding()


@pytest.mark.parametrize(
    ("graph", "runs"),
    [
        ("g (float[] x) => (y) { y = Neg(x) }", [[noise(2)], [noise(1, 2)], [noise()]]),
        ("g (float x) => (y) { y = Neg(x) }", [[noise()], [noise(1)]]),
        ("g (float[a, ?] x) => (y) { y = Squeeze(x) }", [[noise(1, 2)], [noise(2, 3)]]),
        (
            "g (float[2, 3] x, int64[1] axes) => (y) { y = ReduceMax <keepdims = 0> (x, axes) }",
            [[noise(2, 3), np.array([axis])] for axis in (0, 1, 0)],
        ),
    ],
)
def test_what_an_import_needs_fixed_comes_from_each_run(graph, runs, tmp_path):
    onnx.save(from_text(graph), path := tmp_path / "model.onnx")
    ours, theirs = ml.InferenceSession(path), onnxruntime.InferenceSession(path)
    path.unlink()
    for arrays in runs:
        feeds = dict(zip((x.name for x in ours.get_inputs()), arrays, strict=True))
        assert_same(ours.run(None, feeds), theirs.run(None, feeds))


@pytest.fixture
def traffic(monkeypatch):
    """The payload's bytes in each request and each reply."""
    sizes, exchange = [], Channel.exchange

    def counted(channel, requests):
        replies = exchange(channel, requests)
        sizes.extend(len(each.payload) for each in (*requests, *replies))
        return replies

    monkeypatch.setattr(Channel, "exchange", counted)
    return sizes


def decode(sessions, steps, between=lambda cache: cache):
    """Every step's outputs. The sessions take turns, and `between` prepares each next cache."""
    cache, outputs = noise(2, 4, 256), []
    for step in range(steps):
        feeds = {"new": noise(2, 1, 256) * (step + 1), "past": cache}
        outputs += sessions[step % len(sessions)].run(None, feeds)
        cache = between(outputs[-1])
    return outputs


def test_a_cache_that_is_fed_back_stays_on_the_device(session, traffic):
    first, theirs = both(session, DECODER)
    sessions = first, session(DECODER.SerializeToString())
    traffic.clear()
    outputs = decode(sessions, 6)
    assert (outputs[-1].shape, outputs[-1].dtype, len(outputs[-1])) == ((2, 10, 256), "float32", 2)
    assert sum(traffic) == noise(2, 4 + 6, 256).nbytes + 6 * 2 * 4  # the inputs, and `top`
    assert_same(outputs, decode([theirs], 6))


def _assigned(cache):
    cache[0, 0] = 50
    return cache


def _changed_through_a_view(cache):
    np.asarray(cache)[1] += 7
    return cache


@pytest.mark.parametrize(
    "between",
    [
        lambda cache: cache[:, 1:],
        lambda cache: cache[[1, 1]],
        lambda cache: np.take(cache, [1, 0], 0),
        lambda cache: np.concatenate([cache, 2 * cache.copy()], 1),
        lambda cache: np.multiply(cache, 3, out=cache),
        lambda cache: np.copyto(cache, 4) or cache,
        lambda cache: cache.fill(9) or cache,
        lambda cache: setattr(cache, "flat", 8) or cache,
        lambda cache: pickle.loads(pickle.dumps(copy.deepcopy(cache))),
        _assigned,
        _changed_through_a_view,
    ],
)
def test_a_cache_may_be_read_and_changed(between):
    ours, theirs = both(ml.InferenceSession, DECODER)
    assert_same(decode([ours], 3, between), decode([theirs], 3, between))


def test_a_cache_moves_between_this_process_and_a_server(server):
    local, theirs = both(ml.InferenceSession, DECODER)
    remote = ml.InferenceSession(DECODER.SerializeToString(), url=server.url)
    assert_same(decode([local, remote], 3), decode([theirs], 3))


def test_beside_pytorch_a_cache_is_a_true_array_until_it_is_fed_back_as_it_is(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    ours = ml.InferenceSession(DECODER.SerializeToString())
    assert {type(x) for x in decode([ours], 3, lambda cache: cache.view())} == {np.ndarray}
    assert [type(x) is np.ndarray for x in decode([ours], 3)[1::2]] == [True, False, False]


def test_memory_is_freed_with_the_last_reference(server):
    gc.collect()
    wait_until(lambda: server.metric("webnn_contexts") == 0)
    ours = ml.InferenceSession(DECODER.SerializeToString(), url=server.url)
    gc.disable()
    try:
        cache = decode([ours], 2)[-1]
        del ours
        assert server.metric("webnn_contexts") == 1 and cache.sum()
        del cache
        wait_until(lambda: server.metric("webnn_contexts") == 0)
    finally:
        gc.enable()


def test_types_that_webnn_lacks_keep_their_own_at_both_ends(session):
    model = from_text("g (double[n] x, uint16[n] k) => (double[n] y, uint16[n] z) "
                      "{ y = Add(x, x)  z = Add(k, k) }")  # fmt: skip
    with pytest.raises(ml.InvalidError, match="--float64-as-float32"):
        session(model.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("webnn.float64_as_float32", "1")
    feeds = {"x": np.array([1.5, -2]), "k": np.uint16([3, 40000])}
    assert_same(*(each.run(None, feeds) for each in both(session, model, options)))
