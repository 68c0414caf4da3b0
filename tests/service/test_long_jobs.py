"""Long work runs in slices, between which others take their turns."""

import json
from concurrent.futures import wait
from contextlib import closing, nullcontext
from functools import partial

import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.service.support import (
    adder,
    adder_bundle,
    as_caller,
    begin_post,
    compute,
    device_held,
    matmul_chain,
    upload,
    wait_until,
)
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.callers import Caller, Client
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import GoneError
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime import device, slices
from webnn_server.app.settings import Limits
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.kernel import grid

FLOAT = DataType.FLOAT32
SQUARE = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 3
TWO_PRODUCTS = document(
    {
        "x": operand("float32", ["rows", 64]),
        "w": operand("float32", [64, 64], SQUARE.ravel().tolist(), constant=True),
    },
    call("matmul", "h", a="x", b="w"),
    call("matmul", "y", a="h", b="w"),
)


class SimulatedDevice:
    """Each shader has its own speed, and the clock moves only as work is submitted."""

    def __init__(self, monkeypatch, tasks, rates):
        self.now, self.submits, self.done = 0.0, [], [0] * len(tasks)
        tasks[:] = (task._replace(parameters=self) for task in tasks)
        self._tasks, self._rates = tasks, rates
        monkeypatch.setattr(slices, "perf_counter", lambda: self.now)
        monkeypatch.setattr(slices, "submit", SimulatedDevice.submit)

    def wait(self):
        pass

    def starting_at(self, step, group):
        assert group == self.done[step]
        return nullcontext()

    def submit(self, dispatches):
        seconds = 1e-4
        for at, _, (across, down) in dispatches:
            task = self._tasks[at]
            assert max(across, down) <= 65535
            self.done[at] += across * down
            seconds += task.work * across * down / task.groups / self._rates[task.shader]
        self.submits.append(seconds)
        self.now += seconds


@pytest.mark.parametrize("speed", [5e8, 2e10, 1e12, 3e13])
def test_no_submit_is_long_however_the_speeds_of_kernels_differ(monkeypatch, speed):
    rates = {"product": speed, "copy": max(speed / 200, 5e8)}
    layout = [
        ("product", 8, 65535 * 90),
        ("copy", 4, 4093),
        *[("product", 0.01, 9), ("copy", 0.01, 7)] * 400,
    ]
    tasks = [
        slices.Task(None, at, shader, int(seconds * rates[shader]), groups)
        for at, (shader, seconds, groups) in enumerate(layout)
    ]
    simulated = SimulatedDevice(monkeypatch, tasks, rates)
    dispatches = [(task.step, None, grid(task.groups)) for task in tasks]
    list(slices.SubmitSlicer(simulated).run(tasks, dispatches))
    assert simulated.done == [task.groups for task in tasks]
    assert max(simulated.submits) < 0.5 and len(simulated.submits) < 500


def test_work_that_proves_short_is_one_submit_from_then_on(monkeypatch):
    tasks = [slices.Task(None, at, str(at % 20), 10**7, 9) for at in range(400)]
    simulated = SimulatedDevice(monkeypatch, tasks, {task.shader: 2e10 for task in tasks})
    slicer = slices.SubmitSlicer(simulated)
    assert slicer.most_in_one_submit < 4e9
    list(slicer.run(tasks, [(task.step, None, (9, 1)) for task in tasks]))
    assert slicer.most_in_one_submit > 4e9


@pytest.fixture
def all_work_is_long(monkeypatch):
    monkeypatch.setattr(slices, "ONE_SUBMIT_SECONDS", 0)
    monkeypatch.setattr(slices, "SLICE_SECONDS", 0)


class Products:
    """Calls of one model, each by a client of its own. `finished` lists their row counts."""

    def __init__(self, engine):
        self.engine, self.finished = engine, []
        self.model = engine.hold(check_graph(TWO_PRODUCTS))

    def job(self, rows):
        x = (np.arange(rows * 64, dtype=np.float32).reshape(rows, 64) + rows) % 5
        call = Call.from_feeds(self.model, {"x": Tensor(FLOAT, x)})
        self.engine.prepare(self.model, call.sizes)

        def slices():
            yield from self.engine.runner.run(call)
            np.testing.assert_array_equal(call.results["y"].array, x @ SQUARE @ SQUARE)
            self.finished.append(rows)

        return slices()

    def start(self, *jobs, callers=None):
        """Queue the jobs at one moment."""
        callers = callers or map(str, range(len(jobs)))
        start = self.engine.scheduler.start
        with device_held(self.engine):
            return [as_caller(who, start, job) for who, job in zip(callers, jobs, strict=True)]


def one_slice(action):
    yield from ()
    action()


def test_long_calls_of_one_graph_take_turns_and_keep_their_own_sizes(
    either_engine, all_work_is_long
):
    products = Products(either_engine)
    long, short = products.job(2048), products.job(1024)
    assert len(products.model.plans) == 1
    for future in products.start(long, short):
        future.result()
    assert products.finished == [1024, 2048]
    either_engine.release(products.model).result()


def test_a_paused_call_outlasts_its_model_and_leaves_nothing(engine, all_work_is_long):
    def held():
        engine.residency.scratch.clear()
        return engine.device.live_bytes - engine.residency.weights.idle_bytes

    before, products = engine.submit(held).result(), Products(engine)
    deleting = one_slice(lambda: engine.runner.release(products.model, engine))
    products.start(products.job(2048), deleting)[0].result()
    assert engine.submit(held).result() == before


def test_a_paused_call_ends_when_its_client_goes(engine, all_work_is_long):
    products, leaving = Products(engine), Caller(Client("a"))
    jobs = products.job(2048), one_slice(leaving.cancel), products.job(1024)
    doomed, _, other = products.start(*jobs, callers=[leaving, "b", "c"])
    assert isinstance(doomed.exception(), GoneError) and other.exception() is None
    engine.release(products.model).result()


def test_a_call_waits_for_the_memory_that_a_paused_one_holds(all_work_is_long):
    with closing(Engine(variants="cpu", limits=Limits(max_device_bytes=2 << 20))) as engine:
        products = Products(engine)
        for future in products.start(products.job(2048), products.job(1024), products.job(1025)):
            future.result()
        assert products.finished == [2048, 1024, 1025]


@pytest.mark.parametrize("event", ["memory is freed", "its client goes"])
def test_a_wait_for_memory_need_not_outlast_the_long_call(all_work_is_long, event):
    with closing(Engine(variants="cpu", limits=Limits(max_device_bytes=2 << 20))) as engine:
        products, waiter, ended = Products(engine), Caller(Client("waiter")), []
        long = products.job(1024)
        tensor = engine.submit(lambda: engine.device.create_buffer(1 << 20)).result()
        free = partial(engine.device.destroy_buffer, tensor)
        happening = one_slice(waiter.cancel if event == "its client goes" else free)

        def waiting():
            try:
                yield from engine.residency.make_room(1 << 20)
            finally:
                ended.append(list(products.finished))

        wait(products.start(long, waiting(), happening, callers=["a", waiter, "c"]))
        assert ended == [[]] and products.finished == [1024]


def test_paused_calls_hold_what_they_need_and_not_what_a_larger_one_left(
    all_work_is_long, monkeypatch
):
    with closing(Engine(variants="cpu")) as engine:
        large = document({"x": operand("float32", [8 << 20], 1)}, call("neg", "y", input="x"))
        with monkeypatch.context() as patch:
            patch.setattr(slices, "SLICE_SECONDS", 1)
            filled = Tensor(FLOAT, np.broadcast_to(np.float32(1), 8 << 20))
            results = engine.compute(engine.hold(check_graph(large)), {"x": filled})
        assert (results["y"].array == -1).all()
        products, before, peaks = Products(engine), engine.device.live_bytes, []
        jobs = [products.job(1024 + n) for n in range(8)]
        watch = one_slice(lambda: peaks.append(engine.device.live_bytes))
        for future in products.start(*jobs, watch):
            future.result()
        # Each has an input, an intermediate and an output of 256 KiB, and all were under way.
        assert 6 * (768 << 10) < peaks[0] - before < 8 * (1 << 20)


def test_folding_takes_turns_too(engine, all_work_is_long):
    graph, order = check_graph(TWO_PRODUCTS), []
    model = as_caller("newcomer", engine.hold, graph)
    engine.scheduler.start(engine.runner.compile(model, {"rows": 64})).result()
    with device_held(engine):
        loading = engine.scheduler.start(engine.runner.prepare(model, {"rows": 64}))
        loading.add_done_callback(lambda _: order.append("load"))
        as_caller("b", engine.submit, lambda: order.append("other"))
    outputs = engine.compute(model, {"x": Tensor(FLOAT, SQUARE)})
    assert order == ["other", "load"]
    np.testing.assert_array_equal(outputs["y"].array, SQUARE @ SQUARE @ SQUARE)
    engine.release(model).result()


def test_a_small_request_passes_an_endless_one_which_ends_with_its_client(serve):
    client = serve(max_work=1e15)
    running_seconds = client.services.engine.scheduler.running_seconds
    small, endless = upload(client, adder(1)), upload(client, matmul_chain(2048, 500))
    body = json.dumps({"inputs": {"m0": 0}}).encode()
    with begin_post(client.base_url, f"/v1/graphs/{endless}/compute", len(body), body):
        wait_until(lambda: running_seconds() > 0.1)
        assert compute(client, small) == [2] * 4
    wait_until(lambda: not client.services.ledger.total.requests)
    assert not running_seconds()


def test_the_driver_stages_only_so_much_of_what_is_written(monkeypatch):
    monkeypatch.setattr(device, "MOST_STAGED_BYTES", 1 << 16)
    weights = np.arange(100_001, dtype=np.float32)
    graph = read_bundle(adder_bundle(weights))
    with closing(Engine(variants="gpu")) as engine:
        handle, staged = engine.device.handle, [0]
        write, wait = device.write_buffer, handle._poll_wait

        def counted(queue, buffer, offset, data):
            staged[-1] += len(data)
            write(queue, buffer, offset, data)

        monkeypatch.setattr(device, "write_buffer", counted)
        monkeypatch.setattr(handle, "_poll_wait", lambda: (wait(), staged.append(0)))
        outputs = engine.compute_once(graph, {"x": Tensor(FLOAT, weights)})
    np.testing.assert_array_equal(outputs["y"].array, 2 * weights)
    assert max(staged) <= 1 << 16 and sum(staged) > 2 * weights.nbytes
