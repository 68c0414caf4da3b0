"""`--set`, `--result`, the names of operands, and where external data may come from."""

import re

import numpy as np
import onnx
import pytest

from tests.importer.models import computed, from_text, imported, noise
from webnn_server.app.cli.import_model import import_model
from webnn_server.app.errors import InvalidError, UnreadableError
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.files import load_model
from webnn_server.app.importer.model import convert_model, import_file

WEIGHTS = noise(3, 400)


def layers():
    text = """g (float[batch,3] x, float[batch,1] gain) => (y) {
        product = MatMul(x, w) same = Identity(product) scaled = Mul(same, gain) y = Det(scaled)
    }"""
    return from_text(text, w=WEIGHTS)


def echo(declared):
    return from_text(f"g ({declared} x) => (y) {{ y = Identity(x) }}")


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("int64", " 16000.0", 16000),
        ("int64[1]", "9007199254740993", [9007199254740993]),
        ("bool[1]", "True", [1]),
        ("bool[2]", "[false, true]", [0, 1]),
        ("float[3]", "0,1.5,0", [0, 1.5, 0]),
        ("float[2,2]", "-1", [[-1, -1], [-1, -1]]),
        ("int32[n,2]", "[1,2,3,4]", [[1, 2], [3, 4]]),
        ("int32[n,m]", "[[1],[2]]", [[1], [2]]),
        ("float[n]", "[]", []),
        *(("float", x, -np.inf) for x in ('"-Infinity"', "-Infinity", "-inf")),
        ("float16[3]", '["Infinity", Infinity, 1E2]', [np.inf, np.inf, 100]),
        *(("float[2]", x, [np.nan, np.nan]) for x in ('"NaN"', "NaN,nan")),
        ("int64[2]", '"-9007199254740993","7n"', [-9007199254740993, 7]),
    ],
)
def test_a_value_as_people_type_it(declared, value, expected):
    graph = imported(echo(declared), [f"x={value}"])
    assert not graph.inputs
    np.testing.assert_equal(computed(None, graph, {})["y"].tolist(), expected)


def test_every_spelling_that_a_refused_value_recommends_is_accepted():
    with pytest.raises(InvalidError) as caught:
        imported(echo("float"), ['x="lots"'])
    spellings = re.findall(r'"-?[A-Z]\w+"', caught.value.detail)
    assert len(spellings) == 3
    for spelling in spellings:
        y = computed(None, imported(echo("float"), [f"x={spelling}"] * 2), {})["y"]
        np.testing.assert_equal(y, float(spelling.strip('"')))


def test_a_placeholder_for_one_side_of_a_branch_can_be_fixed_apart_from_its_name():
    model = from_text(
        """g (bool flag, float[1,n] a, float[1,n] b) => (y) {
            y = If (flag) <then_branch = t () => (p) { p = ReduceSum(a) },
                           else_branch = e () => (q) { q = ReduceSum(b) }>
        }"""
    )

    def lengths(**dimensions):
        inputs = imported(model, **dimensions).inputs
        return [inputs[name].to_json()["shape"][1] for name in "ab"]

    assert lengths() == ["n", "n"]
    assert lengths(**{"b:1": 3}) == ["n", 3]
    assert lengths(n=2) == [2, 2]
    assert lengths(n=2, **{"b:1": 3}) == [2, 3]


@pytest.mark.parametrize(
    ("declared", "flags", "message"),
    [
        *(
            ("float", [flag], "should be INPUT=VALUE")
            for flag in ("x", "x=", "=1", "x=one", "x=info")
        ),
        ("float", ["x=1", "x=2"], "two values"),
        ("float", ["z=1"], "no input 'z'; it has 'x'"),
        ("int64", ["x=1.5"], "cannot give 'x' that value"),
        ("uint8", ["x=256"], "cannot give 'x' that value"),
        ("bool", ["x=2"], "only true and false"),
        ("float[3]", ["x=1,2"], "has 2 values"),
        ("float[n,n]", ["x=[[1,2]]"], r"the list's is \[1, 2\]"),
        ("float[n]", ["x=1"], r"--dim n=SIZE  \(--set 'x'\)"),
    ],
)
def test_a_wrong_value(declared, flags, message):
    with pytest.raises(InvalidError, match=message):
        imported(echo(declared), flags)


def test_a_number_fills_open_dimensions_and_a_list_fixes_them():
    graph = imported(layers(), ["gain=2"], ["scaled"])
    scaled = computed(None, graph, {"x": noise(5, 3)})["scaled"]
    np.testing.assert_allclose(scaled, 2 * noise(5, 3) @ WEIGHTS, atol=1e-5)
    assert imported(layers(), ["gain=1,2"], ["scaled"]).inputs["x"].shape == (2, 3)


def test_a_value_replaces_an_inputs_initializer():
    model = from_text("g (float[2] x) => (y) { y = Neg(x) }", x=np.ones(2, "f4"))
    assert computed(None, imported(model, ["x=3"]), {})["y"].tolist() == [-3, -3]


def test_results_cut_the_model_before_what_is_not_supported(tmp_path):
    onnx.save(layers(), tmp_path / "model.onnx")
    import_model(tmp_path / "model.onnx", tmp_path / "bundle", result=["same", "product", "w"])
    graph = read_bundle((tmp_path / "bundle").read_bytes())
    outputs = computed(None, graph, {"x": noise(2, 3), "gain": noise(2, 1)})
    assert list(outputs) == ["same", "product", "w"] and np.array_equal(outputs["w"], WEIGHTS)
    for name in "same", "product":
        np.testing.assert_allclose(outputs[name], noise(2, 3) @ WEIGHTS, atol=1e-5)
    with pytest.raises(InvalidError, match="no tensor 'prodcut'; the nearest names are 'product'"):
        imported(layers(), [], ["prodcut"])


def test_operands_keep_their_names():
    assert set(imported(layers(), [], ["scaled"]).descriptors) == {
        *("x", "gain", "w", "product", "scaled")
    }


@pytest.fixture
def stored(tmp_path):
    """Writes a model that gives its weights and says that they are at `location`."""

    def write(location, path=tmp_path / "model" / "model.onnx", **place):
        model = from_text("g () => (y) { y = Identity(w) }", w=WEIGHTS)
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, **place)
        model.graph.initializer[0].ClearField("raw_data")
        path.write_bytes(model.SerializeToString())
        return path

    (tmp_path / "model").mkdir()
    for path in tmp_path / "outside", tmp_path / "model" / "inside":
        WEIGHTS.tofile(path)
    return write


def weights_of(path):
    return computed(None, import_file(path), {})["y"]


def test_data_outside_the_models_folder_is_not_read(stored, tmp_path):
    (tmp_path / "model" / "link").symlink_to(tmp_path / "outside")
    assert np.array_equal(weights_of(stored("./inside")), WEIGHTS)
    for location in "../outside", "a/../../outside", str(tmp_path / "outside"), "link":
        with pytest.raises(UnreadableError, match="the model's folder"):
            import_file(stored(location))
    with pytest.raises(UnreadableError, match="bytes 8 to 4808 of 'inside', which has 4800"):
        import_file(stored("inside", offset=8, length=4800))


def test_a_model_and_its_data_may_both_be_links_into_one_folder(stored, tmp_path):
    (tmp_path / "model" / "link.onnx").symlink_to(stored("link", tmp_path / "blob"))
    (tmp_path / "model" / "link").symlink_to(tmp_path / "outside")
    assert np.array_equal(weights_of(tmp_path / "model" / "link.onnx"), WEIGHTS)


def test_given_data_files_are_the_only_ones_read(stored, tmp_path):
    def convert(location):
        given = {"part": memoryview(WEIGHTS.tobytes())}
        return convert_model(load_model(stored(location)), Choices(), given)

    assert np.array_equal(computed(None, convert("weights/part"), {})["y"], WEIGHTS)
    for location in "inside", str(tmp_path / "outside"):
        with pytest.raises(UnreadableError, match="the data files given: 'part'"):
            convert(location)


def test_an_attributes_data_is_not_read_from_the_working_folder(tmp_path, monkeypatch):
    model = from_text(
        "g () => (y) { y = ConstantOfShape <value = float[1] {0}> (s) }", s=np.array([2])
    )
    value = model.graph.node[0].attribute[0].t
    value.CopyFrom(onnx.numpy_helper.from_array(np.zeros(1, "f4")))
    onnx.external_data_helper.set_external_data(value, "private")
    value.ClearField("raw_data")
    monkeypatch.chdir(tmp_path)
    np.ones(1, "f4").tofile("private")
    with pytest.raises(UnreadableError, match="the data files given: none"):
        convert_model(model, Choices(), {})
    graph = convert_model(model, Choices(), {"private": memoryview(np.float32(7).tobytes())})
    assert computed(None, graph, {})["y"].tolist() == [7, 7]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.example/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<html>", "a web page"),
        (b"\x02\0\0\0\0\0\0\0{}", "a safetensors file"),
        (b"\x18\0\0\0ORTM\0\0", "own .ort format"),
        (b"\x1f\x8b\x08\0", "an archive"),
        (b"PK\x03\x04\0\0", "a checkpoint"),
        (b"", "cut short"),
    ],
)
def test_a_file_that_is_no_model_is_told_what_it_is(content, words):
    with pytest.raises(UnreadableError, match=words):
        load_model(memoryview(content))
