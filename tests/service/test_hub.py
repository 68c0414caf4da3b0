"""Models by their names on Hugging Face's Hub."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import constants

import webnn_server
from benchmarks.models import MINILM, minilm
from tests.hub import mock_hub
from tests.importer.models import computed, from_text
from tests.servers import run_command, running_server
from webnn_server.app.engine.sources import local_file, read_graph
from webnn_server.app.errors import ServiceError
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.importer.locations import data_locations
from webnn_server.app.settings import Settings

NAME = "hf://us/scale/onnx/model.onnx"


def files_of(factor, location="data/weights"):
    """A repository whose model multiplies by `factor`, which is in a file of its own."""
    model = from_text("g (float[n] x) => (float[n] y) { y = Mul(x, w) }", w=np.float32([factor]))
    weight = model.graph.initializer[0]
    data = weight.raw_data
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    return {
        "onnx/model.onnx": model.SerializeToString(),
        f"onnx/{location}": data,
        "onnx/other.onnx": b"",
        "README.md": b"",
    }


def factor_of(source):
    return computed(None, read_graph(source), {"x": [1]})["y"].item()


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "cache") as hub:
        hub.publish("us/scale", files_of(2))
        yield hub


def test_a_model_and_its_data_are_downloaded_once_and_again_when_they_change(hub):
    assert factor_of(NAME) == factor_of(Path(NAME)) == 2
    assert hub.downloads() == ["onnx/model.onnx", "onnx/data/weights"]
    hub.publish("us/scale", files_of(3))
    assert factor_of(NAME) == 3


@pytest.mark.parametrize("typed", ["v1.0", "refs/pr/7", "ours%2Fnext"])
def test_a_revision_is_honoured(hub, typed):
    hub.publish("us/scale", files_of(5), typed.replace("%2F", "/"))
    assert factor_of(f"hf://us/scale@{typed}/onnx/model.onnx") == 5


def test_a_bundle_is_taken_by_name(hub):
    hub.publish("us/bundle", {"m.safetensors": b"".join(write_bundle(read_graph(NAME)))})
    assert factor_of("hf://us/bundle/m.safetensors") == 2


def test_data_is_found_where_the_cache_shares_its_blobs_between_repositories(hub, tmp_path):
    model = local_file(NAME)
    for number, blob in enumerate(list(model.resolve().parent.iterdir())):
        (folder := tmp_path / "shared" / str(number)).mkdir(parents=True)
        blob.symlink_to(blob.rename(folder / "blob"))
    assert factor_of(NAME) == 2


@pytest.mark.parametrize("how", ["is_down", "HF_HUB_OFFLINE"])
def test_without_the_hub_only_a_cached_copy_serves(hub, monkeypatch, how):
    local_file(NAME)
    monkeypatch.setattr(hub if how == "is_down" else constants, how, True)
    assert factor_of(NAME) == 2
    why = "the Hub cannot give it" if how == "is_down" else "HF_HUB_OFFLINE is set"
    with pytest.raises(ServiceError, match=f"other.onnx is not in the cache, and {why}"):
        local_file("hf://us/scale/onnx/other.onnx")
    with pytest.raises(ServiceError, match=r"type hf://us/scale/FILE$"):
        local_file("us/scale")


LISTED = f"ONNX files are:\n  {NAME}\n  hf://us/scale/onnx/other.onnx"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("hf://us/none/m.onnx", "no repository us/none; if it is private, run `hf auth login`"),
        ("hf://us/none", "no repository us/none"),
        ("hf://us/scale/m.onnx", f"us/scale has no file 'm.onnx'. The repository's {LISTED}"),
        ("hf://us/scale/mirrored.onnx", "us/scale has no file 'mirrored.onnx'"),
        ("hf://us/scale@v9/m.onnx", "us/scale has no revision 'v9'"),
        ("hf://us/gated/m.onnx", "us/gated is gated; accept its terms"),
        ("hf://us/scale", f"type hf://us/scale/FILE. The repository's {LISTED}"),
        ("hf://us/gated", "has no ONNX file"),
        ("us/scale", f"type hf://us/scale/FILE. The repository's {LISTED}"),
        ("us/scale/onnx/model.onnx", f"type {NAME}"),
        ("https://huggingface.co/us/scale/blob/main/onnx/model.onnx", f"type {NAME}"),
        ("https://hf.co/us/scale/resolve/v2/a%20b?download=true", "type hf://us/scale@v2/a b"),
        ("https://huggingface.co/us/scale/tree/main/onnx", "type hf://us/scale/FILE"),
        ("https://huggingface.co/us/scale", "type hf://us/scale/FILE"),
        ("hf://scale", "it should be hf://OWNER/REPO[@REVISION]/FILE"),
        ("hf://us/scale/../m.onnx", "leaves the repository"),
        ("hf://us/a--b/m.onnx", "is not a name on the Hub"),
        ("hf://us/partial/onnx/model.onnx", "'data/weights', which is not beside the model"),
        ("hf://us/outside/onnx/model.onnx", "'../weights' is outside the model's folder"),
    ],
)
def test_a_wrong_name_is_explained(hub, typed, words):
    hub.publish("us/gated", {})
    hub.gated.add("us/gated")
    hub.publish("us/partial", {"onnx/model.onnx": files_of(2)["onnx/model.onnx"]})
    hub.publish("us/outside", files_of(2, "../weights"))
    with pytest.raises(ServiceError, match=re.escape(words)):
        read_graph(typed)


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ServiceError, match=r"cannot write .*cache.*HF_HOME"):
        local_file(NAME)


@pytest.mark.parametrize("typed", ["models/missing.onnx", "tests/missing", "/us/scale", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, typed):
    with pytest.raises(ServiceError, match="there is no file"):
        local_file(typed)
    assert not hub.requests


def test_only_a_tensors_location_names_a_data_file(tmp_path):
    long = "folder\\" + "é" * 100
    model = onnx.load_from_string(files_of(2, long)["onnx/model.onnx"])
    model.metadata_props.add(key="location", value="Paris")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert data_locations(tmp_path / "m.onnx") == [long.replace("\\", "/")]


def test_the_settings_keep_a_name_as_it_was_typed():
    models = Settings(model=f"a={NAME},b=us/scale").model
    assert models == [("a", NAME), ("b", "us/scale")]


def test_the_commands_take_a_name(hub, tmp_path):
    bundle = tmp_path / "bundle"
    assert "output y: float32 [n]" in run_command("import", NAME, "-o", bundle, env=hub.env).stdout
    assert factor_of(bundle) == 2
    assert "1 kernels" in run_command("profile", NAME, "--dim", "n=4", env=hub.env).stdout


def test_a_server_fetches_its_own_models_and_nothing_for_a_client(hub, tmp_path):
    with running_server(tmp_path / "store", "--model", f"m={NAME}", env=hub.env) as server:
        reply = server.client.post("/v1/graphs/m/compute", json={"inputs": {"x": [1, 2]}})
        assert reply.json()["outputs"]["y"]["data"] == [2, 4]
        with webnn_server.create_context(server.url) as context:
            assert context.load(NAME).compute({"x": np.float32([4])})["y"] == 8
            with pytest.raises(webnn_server.NotFoundError, match="no repository"):
                context.load("hf://us/none/m.onnx")
        hub.requests.clear()
        for route in "/v1/graphs/{}", "/v2/models/{}":
            assert server.client.get(route.format(NAME.replace("/", "%2F"))).status_code == 404
        assert server.client.post("/v1/imports", files={"model": NAME}).is_client_error
        assert not hub.requests


def test_a_published_model_is_found_by_its_name():
    assert local_file(f"hf://{MINILM}/onnx/model.onnx").samefile(minilm().path)
