"""Long work runs in slices, between which others take their turns."""

import json
from contextlib import closing, nullcontext
from contextvars import copy_context
from functools import partial

import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.service.support import (
    adder,
    adder_bundle,
    begin_post,
    compute,
    device_held,
    matmul_chain,
    upload,
    wait_until,
)
from webnn_server.app.engine import turns
from webnn_server.app.engine.callers import CALLER, Caller
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.loaded import LoadedGraph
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
        slices.Task(at, shader, int(seconds * rates[shader]), groups)
        for at, (shader, seconds, groups) in enumerate(layout)
    ]
    simulated = SimulatedDevice(monkeypatch, tasks, rates)
    dispatches = [(task.step, None, grid(task.groups)) for task in tasks]
    slices.Pace(simulated, simulated).run(tasks, dispatches, lambda: None)
    assert simulated.done == [task.groups for task in tasks]
    assert max(simulated.submits) < 0.5 and len(simulated.submits) < 500


def test_work_that_proves_short_is_one_submit_from_then_on(monkeypatch):
    tasks = [slices.Task(at, str(at % 20), 10**7, 9) for at in range(400)]
    simulated = SimulatedDevice(monkeypatch, tasks, {task.shader: 2e10 for task in tasks})
    pace = slices.Pace(simulated, simulated)
    assert pace.most_in_one_submit < 4e9
    pace.run(tasks, [(task.step, None, (9, 1)) for task in tasks], lambda: None)
    assert pace.most_in_one_submit > 4e9


@pytest.fixture
def all_work_is_long(monkeypatch):
    monkeypatch.setattr(slices, "ONE_SUBMIT_SECONDS", 0)
    monkeypatch.setattr(slices, "SLICE_SECONDS", 0)
    monkeypatch.setattr(turns, "FIRST_TURN_SECONDS", 0)


def as_caller(caller, action):
    def act():
        CALLER.set(caller)
        return action()

    return copy_context().run(act)


class Products:
    """Calls of one program, each by a caller of its own."""

    def __init__(self, engine):
        self.engine, self.graph, self.finished = engine, check_graph(TWO_PRODUCTS), []
        self.loaded = LoadedGraph(engine, self.graph)

    def prepare(self, rows, caller=None):
        x = (np.arange(rows * 64, dtype=np.float32).reshape(rows, 64) + rows) % 5
        call = Computation.of(self.engine, self.graph, {"x": Tensor(FLOAT, x)})
        plan = self.loaded.plan(call.sizes)

        def job():
            call.advance(plan, self.loaded._program)
            np.testing.assert_array_equal(call.results["y"].array, x @ SQUARE @ SQUARE)
            self.finished.append(rows)

        return caller or Caller(str(rows)), job

    def run(self, *jobs):
        with device_held(self.engine):
            return [as_caller(caller, partial(self.engine.submit, job)) for caller, job in jobs]


def test_long_calls_of_one_graph_take_turns_and_keep_their_own_sizes(
    either_engine, all_work_is_long
):
    products, caller = Products(either_engine), Caller("long")
    long, short = products.prepare(2048, caller), products.prepare(1024)
    assert len(products.loaded._program._executables) == 1
    later = caller, lambda: products.finished.append("later")
    for future in products.run(long, later, short):
        future.result()
    assert products.finished == [1024, 2048, "later"]
    products.loaded.close()


def test_a_paused_call_outlasts_its_graph_and_leaves_nothing(engine, all_work_is_long):
    def held():
        return engine.submit(
            lambda: engine.device.live_bytes - engine.residency.weights.idle_bytes
        ).result()

    engine.submit(engine.residency.scratch.clear).result()
    before, products = held(), Products(engine)
    deleting = Caller("other"), products.loaded._program.destroy
    products.run(products.prepare(2048), deleting)[0].result()
    assert held() == before


def test_a_paused_call_ends_when_its_client_goes(engine, all_work_is_long):
    products, caller = Products(engine), Caller("leaving")

    def leave():
        caller.is_gone = True
        engine.thread.drop(caller)

    doomed, _, other = products.run(
        products.prepare(2048, caller), (Caller(), leave), products.prepare(1024)
    )
    assert isinstance(doomed.exception(), GoneError) and other.exception() is None
    products.loaded.close()


def test_a_call_waits_for_the_memory_that_a_paused_one_holds(all_work_is_long):
    with closing(Engine(variants="cpu", limits=Limits(max_device_bytes=2 << 20))) as engine:
        products = Products(engine)
        for future in products.run(products.prepare(2048), products.prepare(1024)):
            future.result()
        assert products.finished == [2048, 1024]


def test_folding_takes_turns_too(engine, all_work_is_long):
    graph = check_graph(TWO_PRODUCTS)
    plan, program, order = engine.plan(graph, {"rows": 64}), engine.residency.new_program(), []
    with device_held(engine):
        loading = engine.submit(
            lambda: (program.load(plan, graph.constants, "a"), order.append("load"))
        )
        as_caller(Caller("b"), partial(engine.submit, lambda: order.append("other")))
    loading.result()
    assert order == ["other", "load"]
    outputs = engine.submit(lambda: program.compute(plan, {"x": Tensor(FLOAT, SQUARE)})).result()
    np.testing.assert_array_equal(outputs["y"].array, SQUARE @ SQUARE @ SQUARE)
    engine.submit(program.destroy).result()


def test_a_small_request_passes_an_endless_one_which_ends_with_its_client(serve):
    client = serve(max_work=1e15)
    thread = client.services.engine.thread
    small, endless = upload(client, adder(1)), upload(client, matmul_chain(2048, 500))
    body = json.dumps({"inputs": {"m0": 0}}).encode()
    with begin_post(client.base_url, f"/v1/graphs/{endless}/compute", len(body), body):
        wait_until(lambda: thread._job_age() > 0.1)
        assert compute(client, small) == [2] * 4
    wait_until(lambda: not thread._job_age() and not thread.has_waiting)


def test_the_driver_stages_only_so_much_of_what_is_written(monkeypatch):
    monkeypatch.setattr(device, "MOST_STAGED_BYTES", 1 << 16)
    weights = np.arange(100_001, dtype=np.float32)
    graph = read_bundle(adder_bundle(weights))
    with closing(Engine(variants="gpu")) as engine:
        handle, staged = engine.device.handle, [0]
        write, wait = handle.queue.write_buffer, handle._poll_wait

        def counted(buffer, offset, data):
            staged[-1] += len(data)
            write(buffer, offset, data)

        monkeypatch.setattr(handle.queue, "write_buffer", counted)
        monkeypatch.setattr(handle, "_poll_wait", lambda: (wait(), staged.append(0)))
        outputs = engine.compute_once(graph, {"x": Tensor(FLOAT, weights)})
    np.testing.assert_array_equal(outputs["y"].array, 2 * weights)
    assert max(staged) <= 1 << 16 and sum(staged) > 2 * weights.nbytes
