from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conformance import samples
from tests.conformance.samples import descriptor_test, identity_test, max_test, refusal_test, write
from tests.servers import Server, running_server

ONE_ULP_ABOVE_4 = 4 + 2**-21
# Pairs of a result and an expectation, which the server and the served script must judge alike.
JUDGED = {
    "PASS zeros": ("float32", [0.0, -0.0], [-0.0, 0.0], "ULP", 0),
    "PASS non-finite": ("float32", ["NaN", "-Infinity"], ["NaN", "-Infinity"], "ATOL", 0),
    "FAIL NaN": ("float32", ["NaN"], [1], "ULP", 2**40),
    "FAIL infinity": ("float32", ["Infinity"], [3e38], "ATOL", 1e300),
    "PASS across zero": ("float32", [1e-45], [-1e-45], "ULP", 2),
    "FAIL across zero": ("float32", [1e-45], [-1e-45], "ULP", 1),
    "PASS half ties": ("float16", [2048, 2052, 6e-8], [2049, 2051, 2**-24], "ULP", 0),
    "PASS half steps": ("float16", [1], [1 + 3 / 1024], "ULP", 3),
    "FAIL half steps": ("float16", [1], [1 + 3 / 1024], "ULP", 2),
    "PASS absolute": ("float32", [1], [1.25], "ATOL", 0.25),
    "FAIL absolute": ("float32", [1], [1.25], "ATOL", 0.24),
    "PASS 64 bits": ("uint64", [2**64 - 1], [str(2**64 - 2)], "ULP", 1),
    "FAIL 64 bits": ("int64", [2**63 - 1], [2**63 - 2], "ULP", 0),
    "PASS fill": ("int8", [-7, -7], -7, "ULP", 0),
    "FAIL fill": ("int8", [-7, 7], -7, "ULP", 0),
}


@dataclass
class Mounted:
    server: Server
    folder: Path


@pytest.fixture(scope="session")
def mounted(tmp_path_factory):
    """A server with suites of ours beside the built-in ones."""
    folder = tmp_path_factory.mktemp("mounted")
    close = max_test("close", (2, 2.5, 3, ONE_ULP_ABOVE_4), {"metricType": "ULP", "value": 4})
    write(
        folder / "right.json",
        [max_test("exact"), close, descriptor_test("shape"), refusal_test("refused")],
    )
    write(
        folder / "wrong.json",
        [max_test("altered", (2, 2.5, 3, ONE_ULP_ABOVE_4)), refusal_test("accepted", shape=[3])],
    )
    write(
        folder / "names.json",
        [max_test(f"{samples.MARKUP}\\'\u2028", names=("__proto__", "NaN", samples.MARKUP))],
    )
    judged = [
        identity_test(name, data_type, got, expected, {"metricType": metric, "value": value})
        for name, (data_type, got, expected, metric, value) in JUDGED.items()
    ]
    write(folder / "judged.json", judged)
    write(folder / "runs.json", samples.runs_file())
    write(folder / "legacy" / "max.json", samples.legacy_file())
    write(folder / "outdated" / "pad.json", samples.outdated_pad_file())
    write(folder / "broken.json", [{}])
    halves = {"kind": "linspace", "start": 0.5, "end": 3.5}
    write(folder / "kernel.json", samples.kernel_file(samples.kernel_case(halves)))
    write(folder / "edited.json", [max_test("first")])
    with running_server(tmp_path_factory.mktemp("store"), "--fixtures", folder) as server:
        yield Mounted(server, folder)
