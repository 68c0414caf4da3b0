"""Kept caches grow in place, and their callers cannot tell."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import webnn_server as ml
from tests.decoders import SPELLINGS, Decoder
from tests.importer.models import difference, onnxruntime_of
from tests.service.support import device_held, sample, wait_until
from webnn_server.app.errors import GoneError, TooLargeError
from webnn_server.app.runtime import bindings
from webnn_server.app.runtime.program import Program
from webnn_server.app.runtime.tensor_buffer import TensorBuffer

KIB = 1 << 10


@pytest.fixture
def client(serve, engine):
    return serve(engine)


@pytest.fixture
def context(client):
    with ml.create_context(str(client.base_url)) as context:
        yield context


def spy_on(monkeypatch, owner, name):
    """Return a list that gets the arguments of every call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: (calls.append(given), original(*given))[1])
    return calls


@pytest.fixture
def runs(monkeypatch):
    return spy_on(monkeypatch, Program, "run")


def appended(runs):
    """For each run, whether it grew its caches in place."""
    return [bool(plan.appended_outputs) for _, plan, *_ in runs]


class Text:
    """A decoder's caches on the server, beside those that ONNX Runtime computes."""

    def __init__(self, context, decoder, folder, batch=1, within=1e-5):
        (path := folder / "decoder.onnx").write_bytes(decoder.model.SerializeToString())
        self._context, self._decoder, self._within = context, decoder, within
        self._graph, self._peer = context.load(path), onnxruntime_of(decoder.model, fuses=False)
        self.kept = self.expected = decoder.empty_caches(batch)

    def step(self, mask, tokens=1):
        feeds, caches = self._decoder.feeds(mask, tokens), self._decoder.caches
        theirs = self._peer(feeds | self.expected)
        if "mask" not in self._graph.inputs:
            del feeds["mask"]
        ours = self._graph.compute(feeds | self.kept, keep=caches.values())
        self.kept, self.expected = ({k: x[v] for k, v in caches.items()} for x in (ours, theirs))
        assert difference({"y": ours["y"][:, :1]}, {"y": theirs["y"][:, :1]}) <= self._within
        actual = {name: self._context.read_tensor(x) for name, x in self.kept.items()}
        assert difference(actual, self.expected) <= self._within


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_cache_grows_in_place(spelling, context, tmp_path, runs):
    text = Text(context, Decoder(spelling), tmp_path, batch=2)
    text.step(np.ones((2, 3)), tokens=3)
    for total in range(4, 18):
        text.step(np.ones((2, total)))
    assert appended(runs) == [False] + [True] * 14


@pytest.mark.parametrize(
    ("options", "within"), [({"groups": 1}, 1e-5), ({"dtype": np.float16}, 2**-7)]
)
def test_several_tokens_after_a_cache(options, within, context, tmp_path, runs):
    text = Text(context, Decoder("GroupQueryAttention", 1, **options), tmp_path, within=within)
    for total, tokens in (1, 1), (2, 1), (5, 3), (14, 9):
        text.step(np.ones((1, total)), tokens)
    assert appended(runs) == [False, True, True, True]


def test_a_padded_batch_writes_inside_its_cache_and_so_copies(context, tmp_path, runs):
    text, mask = Text(context, Decoder("GroupQueryAttention", 1), tmp_path, 2), np.ones((2, 7))
    mask[1, 2:4] = 0
    text.step(mask[:, :4], tokens=4)
    older, expected = text.kept, text.expected
    for total in range(5, 8):
        text.step(mask[:, :total])
    assert appended(runs) == [False, True, False, False, False]  # it is tried only once
    assert difference({k: context.read_tensor(x) for k, x in older.items()}, expected) <= 1e-5


def test_a_step_binds_nothing_anew_and_copies_nothing(context, tmp_path, monkeypatch):
    decoder = Decoder("GroupQueryAttention", 1)
    text = Text(context, decoder, tmp_path)
    text.step(np.ones((1, 100)), tokens=100)
    for total in 101, 102:
        text.step(np.ones((1, total)))
    groups = spy_on(monkeypatch, bindings, "bind_group")
    copies = spy_on(monkeypatch, TensorBuffer, "copy_to")
    for total in range(103, 110):
        text.step(np.ones((1, total)))
    assert not groups and len(copies) == 7 * len(decoder.caches)  # those of the test's own reads


class Lists:
    """A graph that appends to [2, length, width], and tensors with the values they must have."""

    def __init__(self, context, data_type="int32", width=4):
        builder, self.context = ml.MLGraphBuilder(context), context
        past = builder.input("past", data_type, [2, "length", width])
        new = builder.input("new", data_type, [2, "added", width])
        self.graph = builder.build({"present": builder.concat([past, new], 1)})
        self.values, self._type, self._width = {}, data_type, width
        self._random = np.random.default_rng(0)

    def drawn(self, rows):
        return self._random.integers(0, 100, (2, rows, self._width)).astype(self._type)

    def append(self, past=None, rows=1):
        old, new = self.drawn(0) if past is None else self.values[past], self.drawn(rows)
        inputs = {"past": old if past is None else past, "new": new}
        present = self.graph.compute(inputs, keep=["present"])["present"]
        self.values[present] = np.concatenate([old, new], 1)
        return present

    def drop(self, tensor):
        del self.values[tensor]
        tensor.destroy()

    def check(self):
        for tensor, expected in self.values.items():
            np.testing.assert_array_equal(self.context.read_tensor(tensor), expected)


def held_bytes(client, context):
    """The context's charge, once the server has heard of every destroyed tensor."""
    context.read_tensor(probe := context.create_tensor("int32", [4]))
    (usage,) = client.get("/v1/usage").json()["contexts"]
    assert usage["deviceBytes"] == client.services.ledger.total.device_bytes
    probe.destroy()
    return usage["deviceBytes"] - 16


@pytest.mark.parametrize(
    ("data_type", "width"), [("int32", 4), ("float32", 3), ("int64", 1), ("uint8", 4), ("int8", 3)]
)
def test_any_use_of_tensors_that_share_a_buffer(data_type, width, client, context):
    lists, random = Lists(context, data_type, width), np.random.default_rng(1)
    builder = ml.MLGraphBuilder(context)
    other = builder.build({"y": builder.identity(builder.input("x", data_type, [2, "n", width]))})
    latest = lists.append(rows=3)
    for action in random.choice(["step"] * 6 + ["fork", "drop", "write", "pass", "in", "out"], 70):
        tensor = list(lists.values)[random.integers(len(lists.values))]
        values = lists.values[tensor]
        if action in ("step", "fork"):
            latest = lists.append(latest if action == "step" else tensor, random.integers(2, 4))
        elif action == "drop" and tensor is not latest:
            lists.drop(tensor)
        elif action == "write":
            lists.values[tensor] = lists.drawn(values.shape[1])
            context.write_tensor(tensor, lists.values[tensor])
        elif action == "pass":
            np.testing.assert_array_equal(other.compute({"x": tensor})["y"], values)
        elif action in ("in", "out"):
            plain = context.create_tensor(data_type, values.shape)
            source, target = (tensor, plain) if action == "in" else (plain, tensor)
            context.dispatch(other, {"x": source}, {"y": target})
            lists.values[plain] = np.zeros_like(values)
            lists.values[target] = lists.values[source]
        lists.check()
    for tensor in list(lists.values):
        lists.drop(tensor)
    assert held_bytes(client, context) == 0


def test_new_rows_that_come_from_the_cache_itself(context, runs):
    builder = ml.MLGraphBuilder(context)
    a, b = (builder.input(name, "float32", ["length", 4]) for name in "ab")
    longer = {
        name: builder.concat([past, builder.neg(builder.slice(other, [1, 0], [1, 4]))], 0)
        for name, past, other in (("a2", a, b), ("b2", b, a))
    }
    graph, x = builder.build(longer), np.arange(8, dtype=np.float32).reshape(2, 4)
    kept = {"a2": x, "b2": 10 * x}
    for _ in range(3):
        kept = graph.compute({"a": kept["a2"], "b": kept["b2"]}, keep=longer)
    twice = graph.compute({"a": kept["a2"], "b": kept["a2"]}, keep=longer)
    assert appended(runs) == [False, True, True, False]
    expected = np.concatenate([x, *[-10 * x[1:]] * 3, -x[1:]])
    np.testing.assert_array_equal(context.read_tensor(twice["b2"]), expected)


def test_a_cache_behind_a_branch_grows_in_place(context, runs):
    """A merged decoder has one side for its first step, and one for all later ones."""
    builder = ml.MLGraphBuilder(context, extensions=True)
    past, new = builder.input("past", "int32", ["length"]), builder.input("new", "int32", [1])
    is_later, longer = builder.input("later", "uint8", []), builder.concat([past, new], 0)
    graph = builder.build({"present": builder.branch(is_later, true_value=longer, false_value=new)})
    cache = [7, 7]
    for number, is_later in enumerate([0, 1, 1, 0, 1]):
        inputs = {"past": cache, "new": [number], "later": is_later}
        cache = graph.compute(inputs, keep=["present"])["present"]
        assert context.read_tensor(cache).tolist() == list(range(number // 3 * 3, number + 1))
    assert appended(runs)[:4] == [False, True, True, False]


def test_caches_grow_in_place_in_a_batch(client, engine, tmp_path, runs):
    def step_together(texts, total):
        with ThreadPoolExecutor(len(texts)) as pool:
            with device_held(engine):
                steps = [pool.submit(text.step, np.ones((1, total))) for text in texts]
                wait_until(lambda: sample(client, "webnn_queue_length") >= len(texts))
            return [step.result() for step in steps]

    url, decoder = str(client.base_url), Decoder("GroupQueryAttention", 1)
    with ml.create_context(url) as first, ml.create_context(url) as second:
        texts = [Text(context, decoder, tmp_path) for context in (first, second)]
        for total in range(1, 200):
            runs.clear()
            step_together(texts, total)
            if total > 3 and not runs:  # neither ran alone
                break
        assert not runs
        for text in texts:
            text.step(np.ones((1, total + 1)))
        assert appended(runs) == [True, True]


def test_a_shared_buffer_is_charged_once_until_its_last_tensor_goes(client, context):
    lists = Lists(context, width=128)  # 1 KiB a row
    tensors = [lists.append(rows=199)]
    for _ in range(20):
        tensors.append(lists.append(tensors[-1]))
    assert held_bytes(client, context) == (one := (300 + 64) * KIB)
    branch = lists.append(tensors[5])
    assert held_bytes(client, context) == 2 * one
    for tensor in (branch, *tensors[1:]):
        lists.drop(tensor)
    assert held_bytes(client, context) == one
    lists.append(tensors[0])  # nothing continues it any more, so it needs no copy
    assert held_bytes(client, context) == one
    lists.check()


def test_without_memory_for_the_room_a_step_copies(serve, runs):
    client = serve(max_context_bytes=450 * KIB, variants="cpu")  # which stages no output
    with ml.create_context(str(client.base_url)) as context:
        lists = Lists(context, width=128)
        first = lists.append(rows=199)
        second = lists.append(first)
        with pytest.raises(ml.WebNNError, match="max-context-bytes"):
            lists.append(second)
        assert appended(runs) == [False, False]
        lists.check()


def test_a_write_that_finds_no_memory_for_its_copy_is_not_lost_silently(serve):
    client = serve(max_context_bytes=600 * KIB, variants="cpu")  # which stages no output
    with ml.create_context(str(client.base_url)) as context:
        lists = Lists(context, width=128)
        first = lists.append(rows=199)
        second = lists.append(first)
        ballast = context.create_tensor("uint8", [100 * KIB])
        with pytest.raises(ml.WebNNError, match="max-context-bytes"):
            context.write_tensor(second, lists.drawn(200))
        with pytest.raises(ml.WebNNError, match="max-context-bytes"):
            context.read_tensor(second)
        ballast.destroy()
        lists.values[second] = lists.drawn(200)
        context.write_tensor(second, lists.values[second])
        lists.check()


@pytest.mark.parametrize("error", [TooLargeError("overdue"), GoneError("cancelled")])
def test_a_step_that_ends_after_its_append_changes_no_tensor(error, client, context, monkeypatch):
    lists, run = Lists(context), Program.run
    latest = lists.append(lists.append(rows=9))

    def interrupted(*arguments):
        yield from run(*arguments)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Program, "run", interrupted)
        with pytest.raises(ml.WebNNError, match=error.detail):
            lists.append(latest)
    lists.append(lists.append(latest))
    lists.check()
    for tensor in list(lists.values):
        lists.drop(tensor)
    assert held_bytes(client, context) == 0
