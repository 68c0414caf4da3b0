"""The code in docs/python.md."""

import onnx
import pytest

import webnn_server as ml
from tests.importer.models import from_text
from tests.pages import DOCS, blocks, shown

GUIDE = (DOCS / "python.md").read_text("utf-8")


def guide_examples():
    """In order, they are one program."""
    return blocks("python.md", "python")


def test_the_guide_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(from_text("g (float[batch, 3] x) => (y) { y = Relu(x) }"), "model.onnx")
    program = "\n".join(guide_examples())
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == shown("python", program)


@pytest.mark.parametrize("name", ml.__all__)
def test_every_export_is_in_the_guide(name):
    assert name in GUIDE and getattr(ml, name)
