"""The longest submit, and another client's longest wait, during 20 s of each kind of work.

python -m tests.drivers.long_compute [KIND ...]
"""

import json
import sys
import tempfile
from contextlib import contextmanager
from time import monotonic, sleep

from tests.graphs import call, document, operand
from tests.service.support import (
    adder,
    begin_post,
    compute,
    matmul_chain,
    served_in_process,
    upload,
    wait_until,
)
from webnn_server.app.api.application import create_app
from webnn_server.app.settings import Settings

SECONDS = 20


def chain(shape, length, link, **others):
    """`link` gives the operators from one operand to the next."""
    inputs = {name: operand("float32", x, 0) for name, x in {"m0": shape, **others}.items()}
    steps = [step for at in range(length) for step in link(f"m{at}", f"m{at + 1}")]
    return document(inputs, *steps, call("reduceMax", "y", input=f"m{length}"))


def convolution(x, y):
    return [call("conv2d", y, input=x, filter="w", options={"padding": [3] * 4})]


def attention(x, y):
    return [
        call("matmul", f"{y}.scores", a=x, b="keys"),
        call("softmax", f"{y}.shares", input=f"{y}.scores", axis=1),
        call("matmul", y, a=f"{y}.shares", b="m0"),
    ]


def rows(x, y):
    return [
        call("sin", f"{y}.sine", input=x),
        call("cumulativeSum", f"{y}.sums", input=f"{y}.sine", axis=1),
        call("layerNormalization", y, input=f"{y}.sums"),
    ]


KINDS = {
    "matmul": matmul_chain(8192, 4),
    "convolution": chain([1, 64, 512, 512], 60, convolution, w=[64, 64, 7, 7]),
    "attention": chain([16384, 64], 60, attention, keys=[64, 16384]),
    "rows": chain([4096, 4096], 150, rows),
}


def timed_submits(device):
    seconds, commands = [], device.commands

    @contextmanager
    def timed():
        with commands() as encoder:
            yield encoder
            started = monotonic()
        device.wait()
        seconds.append(monotonic() - started)

    device.commands = timed
    return seconds


def measure(client, graph, submits):
    ledger = client.services.ledger
    small, long = upload(client, adder(1)), upload(client, graph)
    body, waits = json.dumps({"inputs": dict.fromkeys(graph["inputs"], 0)}).encode(), []
    compute(client, small)
    submits.clear()
    with begin_post(client.base_url, f"/v1/graphs/{long}/compute", len(body), body):
        wait_until(lambda: submits)
        end = monotonic() + SECONDS
        while (started := monotonic()) < end:
            assert compute(client, small) == [2] * 4
            waits.append(monotonic() - started)
            sleep(0.2)
        assert ledger.total.requests, "the work ended early on this device"
    left = monotonic()
    wait_until(lambda: not ledger.total.requests)
    return max(submits), max(waits), monotonic() - left


def main(kinds):
    with tempfile.TemporaryDirectory() as store:
        app = create_app(Settings(store=store, max_work=1e15))
        submits = timed_submits(app.state.services.engine.device)
        with served_in_process(app) as client:
            print(f"{'seconds':12}", "longest submit", "longest wait", "to drop it", sep="\t")
            for kind in kinds:
                figures = (f"{x:10.2f}" for x in measure(client, KINDS[kind], submits))
                print(f"{kind:12}", *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or KINDS)
