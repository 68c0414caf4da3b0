"""RapidOCR, Piper and fastembed after `replace_onnxruntime`. `make test-library` runs this."""

import subprocess
import sys

import numpy as np
import pytest

from tests.library.programs import LINES

# Shares of each result's largest value. Piper magnifies rounding, in ONNX Runtime too.
TOLERANCES = {"rapidocr": 1e-4, "piper": 5e-4, "fastembed": 1e-4}


@pytest.mark.parametrize("name", TOLERANCES)
def test_a_program_gives_its_usual_results(name, server, tmp_path):
    def results(*place):
        output = tmp_path / "results.npz"
        subprocess.check_call(
            [sys.executable, "-m", "tests.library.programs", name, output, *place]
        )
        with np.load(output) as saved:
            return dict(saved)

    expected = results()
    assert tuple(expected.pop("texts", LINES)) == LINES
    for place in "local", server.url:
        before = server.metric("webnn_device_seconds_sum"), server.metric("webnn_dispatches_total")
        actual = results(place)
        seconds = server.metric("webnn_device_seconds_sum") - before[0]
        runs = server.metric("webnn_dispatches_total") - before[1]
        assert tuple(actual.pop("texts", LINES)) == LINES
        assert {n: x.shape for n, x in actual.items()} == {n: x.shape for n, x in expected.items()}
        share = max(abs(actual[n] - x).max() / abs(x).max() for n, x in expected.items())
        print(
            f"\n{name}, {place}: off by {share:.1e}; the server: {runs:.0f} runs, {seconds:.1f} s"
        )
        assert share <= TOLERANCES[name]
        assert (runs > 0 and seconds > 0.01) if place == server.url else runs == 0
