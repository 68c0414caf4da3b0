"""Flags, variables and their page in the docs."""

import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from webnn_server.app.cli.options import with_every_setting
from webnn_server.app.errors import InvalidError
from webnn_server.app.runtime.adapters import choose_adapter, list_adapters
from webnn_server.app.settings import Settings, flag

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"


def read(*flags, **variables):
    given, cli = [], typer.Typer()
    cli.command()(with_every_setting(given.append))
    CliRunner().invoke(cli, list(flags), env=variables, catch_exceptions=False)
    return given[0]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_body_bytes", "1.5 GiB", 3 << 29),
        ("max_store_bytes", "500mb", 500_000_000),
        ("max_work", "1e12", 10**12),
        ("max_queue", "2.0", 2),
        (
            "allow_origin",
            "https://A.example/, http://b.example:80",
            ["https://a.example", "http://b.example"],
        ),
        ("allow_host", "GPU.example:8000", ["gpu.example"]),
    ],
)
def test_a_flag_and_its_variable_are_read_alike(name, text, value):
    assert getattr(read(flag(name), text), name) == value
    assert getattr(read(**{f"WEBNN_{name.upper()}": text}), name) == value


def test_a_flag_wins_and_an_absent_one_does_not():
    settings = read("--port=1", WEBNN_PORT="2", WEBNN_NO_AUTH="true")
    assert (settings.port, settings.no_auth) == (1, True)
    assert read("--allow-host=a", "--allow-host=b").allow_host == ["a", "b"]
    assert read(WEBNN_TOKEN="abc\r\n").token.get_secret_value() == "abc"


def test_models_are_given_as_flags_a_variable_or_a_mapping():
    expected = [("a", f"{Path.home()}/x,y=z.onnx"), ("b", f"{Path.cwd()}/b,c.onnx")]
    assert read("--model=a=~/x,y=z.onnx", "--model", "b=b,c.onnx").model == expected
    assert Settings(model={"a": "~/x,y=z.onnx", "b": "b,c.onnx"}).model == expected
    assert read(WEBNN_MODEL="b=b,c.onnx, c=/c\r\n").model == [expected[1], ("c", "/c")]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max-queue=0"], "--max-queue or WEBNN_MAX_QUEUE is '0'"),
        (["--model=model.onnx"], "NAME=PATH"),
        (["--model=my model=model.onnx"], "a name is 1 to 63"),
        (["--model=m=a", "--model=m=b"], "two files"),
        (["--max-body-bytes=lots"], "--max-body-bytes"),
        (["--allow-origin=example.com"], "a scheme and a host"),
        (["--allow-origin=https://*.example.com"], "a scheme and a host"),
        (["--token=hunter2/="], "WEBNN_TOKEN is not usable: use only"),
        (["--token=hunter2", "--no-auth"], "choose one"),
    ],
)
def test_a_bad_setting_is_explained(flags, words):
    with pytest.raises(InvalidError, match=words) as raised:
        read(*flags)
    assert "hunter2" not in raised.value.detail


def test_an_adapter_can_be_chosen_by_its_number(engine):
    adapters = engine.submit(list_adapters).result()
    assert choose_adapter(adapters, f"#{len(adapters) - 1}") is adapters[-1]


def test_the_manual_has_every_setting_with_its_default():
    documented = dict(re.findall(r"^\| `(--[\w-]+)` \| (.*?) \|", MANUAL.read_text(), re.M))
    assert set(documented) == set(map(flag, Settings.model_fields))
    for name, field in Settings.model_fields.items():
        if field.default and not field.default_factory:
            assert documented[flag(name)].replace(",", "") == str(field.default)


def test_the_manual_has_every_metric(client):
    names = re.findall(r"^# TYPE (webnn_\w+)", client.get("/metrics").text, re.M)
    manual = MANUAL.read_text()
    assert [n for n in names if f"`{n}" not in manual and not n.endswith("_created")] == []
