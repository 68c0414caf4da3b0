from pathlib import Path

from webnn_server.app.importer.operator_list import operator_list

PAGE = Path(__file__).parents[2] / "docs" / "onnx-operators.md"


def test_the_list_of_operators_is_current():
    remedy = "run python -m webnn_server.app.importer.operator_list > docs/onnx-operators.md"
    assert PAGE.read_text("utf-8") == operator_list(), remedy
