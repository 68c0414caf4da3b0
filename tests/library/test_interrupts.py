"""A KeyboardInterrupt at any point of a call leaks nothing, and leaves the context usable."""

import gc
import itertools
import signal
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import webnn_server as ml
from tests.service.support import wait_until
from webnn_server.app.library import local


def interrupted_at(point, call):
    """Run `call` with an interrupt at its `point`th line, call or return. Tell whether it came."""
    events = itertools.count()

    def trace(frame, event, argument):
        if next(events) == point:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    gc.disable()  # or the interrupt could land in an unrelated finalizer, which swallows it
    try:
        sys.settrace(trace)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
        gc.enable()
    return False


class Spy:
    """Follows a context's requests: the handles that they leave taken, and their order."""

    def __init__(self, context, monkeypatch):
        self.handles, self.headers, self.before = set(), [], lambda header, cancellation: None
        self._exchange = context._link.transport.exchange
        monkeypatch.setattr(context._link.transport, "exchange", self.exchange)

    def exchange(self, requests, cancellation):
        self.before(requests[-1].header, cancellation)
        replies = self._exchange(requests, cancellation)
        for (header, _), reply in zip(requests, replies, strict=True):
            self.headers.append(header)
            self.handles -= {header.get("handle"), *header.get("destroy", ())}
            if header["op"] in ("createTensor", "createConstant", "build"):
                self.handles.add(header.get("tensor", header.get("graph")))
            if "error" not in reply.header:
                self.handles.update(header.get("keep", {}).values())
        return replies


@pytest.fixture
def spy(context, monkeypatch):
    return Spy(context, monkeypatch)


def negation(context):
    builder = ml.MLGraphBuilder(context)
    x = builder.input("x", "int32", [2])
    return builder.build({"y": builder.mul(x, builder.constant([-1, -1])), "z": builder.abs(x)})


@contextmanager
def ctrl_c_during(spy, op, then=lambda: None):
    """Signal the main thread when `op` is about to leave, and send it once `then` has run."""
    has_left = threading.Event()

    def interrupt(header, cancellation):
        if header["op"] == op and not has_left.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            has_left.wait(60)
            spy.was_cancelled = cancellation.of_call()

    spy.before = interrupt
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            yield
        spy.caught = caught  # a prompt keeps the last traceback too
        then()
    finally:
        has_left.set()
        signal.signal(signal.SIGINT, handler)


def test_an_interrupt_at_every_point_of_the_calls_that_run(context, spy):
    graph = negation(context)
    x, y, z = (context.create_tensor("int32", [2]) for _ in range(3))
    held = set(spy.handles)
    calls = [
        lambda: graph.compute({"x": x}, keep=["y"])["y"].destroy(),
        lambda: context.create_tensor("int8", [1]),
        lambda: context.write_tensor(x, np.int32([1, 2])),
        lambda: context.dispatch(graph, {"x": x}, {"y": y, "z": z}),
        lambda: context.read_tensor(x),
    ]
    for call in calls:
        for point in itertools.count():
            if not interrupted_at(point, call):
                break
            if point % 8 == 0:
                assert graph.compute({"x": [point, 1]})["y"].tolist() == [-point, -1]
        assert point > 20
    assert context.read_tensor(y).tolist() == [-1, -2]
    wait_until(lambda: spy.handles == held)


def test_an_interrupt_all_along_a_build(context, spy):
    builder = ml.MLGraphBuilder(context)
    x = builder.input("x", "int32", [2])

    def build():
        return builder.build({"y": builder.add(x, builder.constant([1, 2]))})

    point = 0
    while interrupted_at(point, build):
        point += 1 + point // 20
    assert build().compute({"x": [5, 5]})["y"].tolist() == [6, 7]
    wait_until(lambda: not spy.handles)


def test_an_interrupted_call_of_a_builder_may_be_made_again(context):
    def graph_after_interrupt_at(point):
        builder, made = ml.MLGraphBuilder(context), []
        steps = [
            lambda: builder.input(f"x{len(made)}", "int32", ["n"]),
            lambda: builder.constant([3]),
            lambda: builder.mul(*made),
        ]

        def finish():
            for step in steps[len(made) :]:
                made.append(step())

        came = interrupted_at(point, finish)
        try:
            finish()
        except ml.InvalidError as error:  # the input was complete, and only its result was lost
            assert "defined twice" in str(error)
            return came, None
        return came, builder.build({"y": made[-1]})

    for point in itertools.count(step=3):
        came, graph = graph_after_interrupt_at(point)
        assert not graph or graph.compute({"x0": [1, 2]})["y"].tolist() == [3, 6]
        if not came:
            break


def test_an_interrupt_while_opening_or_closing_leaves_no_context(server):
    wait_until(lambda: server.metric("webnn_contexts") == 0)
    point = 0
    while interrupted_at(point, lambda: ml.create_context(server.url).destroy()):
        point += 2
    assert point > 20
    wait_until(lambda: server.metric("webnn_contexts") == 0)


def test_an_interrupted_compute_is_cancelled_and_keeps_nothing(context, spy):
    graph = negation(context)
    with ctrl_c_during(spy, "compute"):
        graph.compute({"x": [1, 2]}, keep=["y", "z"])
    assert graph.compute({"x": [3, 4]})["y"].tolist() == [-3, -4]
    assert spy.was_cancelled and len(spy.handles) == 1


def test_an_interrupted_write_has_the_values_of_its_call(context, spy):
    tensor, values = context.create_tensor("int32", [2]), np.int32([1, 2])
    with ctrl_c_during(spy, "write", then=lambda: values.fill(9)):
        context.write_tensor(tensor, values)
    assert context.read_tensor(tensor).tolist() == [1, 2]


def test_destroying_does_not_wait_for_a_servers_reply(server, monkeypatch):
    context = ml.create_context(server.url)
    graph, spy = negation(context), Spy(context, monkeypatch)

    async def drop(message):
        """No reply will come, as during a long compute."""

    monkeypatch.setattr(context._link.transport._socket, "send", drop)
    with ctrl_c_during(spy, "compute"):
        graph.compute({"x": [1, 2]})
    context.destroy()
    wait_until(lambda: server.metric("webnn_contexts") == 0)
    with pytest.raises(ml.ContextLostError, match="destroyed"):
        graph.compute({"x": [1, 2]})


def test_a_compute_names_the_outputs_that_it_wants(context, spy):
    results = negation(context).compute({"x": [1, -2]}, outputs=["z"])
    assert {name: x.tolist() for name, x in results.items()} == {"z": [1, 2]}
    assert [x["outputs"] for x in spy.headers if x["op"] == "compute"] == [["z"]]


@pytest.mark.parametrize("method", ["compute", "dispatch"])
def test_in_this_process_an_interrupt_stops_the_work_itself(request, method):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    with ml.create_context() as context:
        builder = ml.MLGraphBuilder(context)
        y = x = builder.input("x", "float32", [2048, 2048])
        for _ in range(300):  # minutes of work
            y = builder.matmul(y, x)
        endless, scheduler = builder.build({"y": y}), local._host(None)[0].engine.scheduler

        def interrupt():
            wait_until(lambda: scheduler.running_seconds() > 0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        given, result = (context.create_tensor("float32", [2048, 2048]) for _ in range(2))
        threading.Thread(target=interrupt).start()
        if method == "compute":
            with pytest.raises(KeyboardInterrupt):
                endless.compute({"x": np.zeros((2048, 2048), np.float32)}, keep=["y"])
        else:
            with pytest.raises(KeyboardInterrupt):
                context.dispatch(endless, {"x": given}, {"y": result})
            with pytest.raises(ml.WebNNError, match="was interrupted; dispatch again"):
                context.read_tensor(result)
        assert context.create_tensor("int32", [2]) and not scheduler.running_seconds()
        assert negation(context).compute({"x": [3, 4]})["y"].tolist() == [-3, -4]
        assert context._link.transport._timeline._calls.count == 1
