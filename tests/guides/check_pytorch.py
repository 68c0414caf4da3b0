"""docs/pytorch.md, run as written in the venv that it names. `make test-models` runs this."""

from tests.importer.families import export_python
from tests.pages import terminal


def test_bring_a_pytorch_model(tmp_path):
    with terminal(tmp_path, export_python("optimum")) as shell:
        shell.follow("pytorch.md")
