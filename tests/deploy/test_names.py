"""Names in a folder and in a bucket."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.deploy.test_store import put
from webnn_server.app.errors import NotFoundError
from webnn_server.app.store import base, open_store
from webnn_server.app.store.names import NAMES


def test_servers_share_names_and_a_graph_takes_only_its_own_with_it(location):
    one, other = open_store(location), open_store(location)
    first, second = put(one, 100, seed=1), put(one, 100, seed=2)
    assert other.live_names() == {}
    names = {"bert": first, "BERT": second, "Bert.id": first, "b..": second}
    for name, graph_id in names.items():
        one.set_name(name, graph_id)
    assert other.live_names() == names
    assert other.ids() == sorted([first, second])
    one.set_name("b..", first)
    assert other.names.of(first) == ["Bert.id", "b..", "bert"]
    one.delete(first, ["Bert.id", "b..", "bert"])
    put(one, 100, seed=1)
    assert other.live_names() == {"BERT": second}
    with pytest.raises(NotFoundError):
        other.names.remove("bert")
    other.set_name("bert", second)
    other.names.remove("BERT")
    assert (one.names.get("bert"), one.names.get("BERT")) == (second, None)


def test_a_reader_sees_the_old_graph_or_the_new(location):
    one, other = open_store(location), open_store(location)
    ids = [put(one, 100, seed) for seed in range(2)]
    one.set_name("m", ids[0])
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(one.set_name, "m", graph_id) for graph_id in ids * 10]
        while not all(write.done() for write in writes):
            assert other.names.get("m") in ids
    assert [write.exception() for write in writes] == [None] * 20


def test_a_deletion_spares_a_name_that_is_pointed_elsewhere_meanwhile(location, monkeypatch):
    one, other = open_store(location), open_store(location)
    old, new = put(one, 100, seed=1), put(one, 100, seed=2)
    one.set_name("m", old)
    # The last moment at which another server can get in: a bucket has no lock.
    step = "_get" if location.startswith("s3:") else "of"
    one.live_names()
    read = getattr(one.names, step)
    monkeypatch.setattr(one.names, step, lambda key: (read(key), other.set_name("m", new))[0])
    one.delete(old, ["m"])
    assert other.live_names() == {"m": new}


def test_a_graph_deleted_while_it_is_named_leaves_no_name(location, monkeypatch):
    one, other = open_store(location), open_store(location)
    graph_id, write = put(one, 100), one.names._write
    monkeypatch.setattr(one.names, "_write", lambda *file: (other.delete(graph_id), write(*file)))
    with pytest.raises(NotFoundError):
        one.set_name("m", graph_id)
    assert other.names.all() == {}


def test_a_name_given_during_a_deletion_is_refused_and_keeps_its_old_graph(location, monkeypatch):
    one, other = open_store(location), open_store(location)
    old, doomed = put(one, 100, seed=1), put(one, 100, seed=2)
    one.set_name("m", old)
    remove, naming, is_waiting = one._remove_bundle, [], threading.Event()
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: is_waiting.set())
    monkeypatch.setattr(base, "time", clock)

    def name_then_remove(*bundle):  # the deletion has already found that there are no names
        naming.append(pool.submit(other.set_name, "m", doomed))
        naming[0].add_done_callback(lambda _: is_waiting.set())
        is_waiting.wait()
        remove(*bundle)

    monkeypatch.setattr(one, "_remove_bundle", name_then_remove)
    with ThreadPoolExecutor(1) as pool:
        one.delete(doomed)
    assert isinstance(naming[0].exception(), NotFoundError)
    assert other.names.all() == {"m": old}


def test_a_deletion_that_a_dead_server_announced_does_not_prevent_naming(location, monkeypatch):
    store = open_store(location)
    graph_id = put(store, 100)
    store._write_note(base._deletion_marker(graph_id), b"")
    monkeypatch.setattr(base, "_DELETION_SECONDS", 0.1)
    store.set_name("m", graph_id)
    assert store.live_names() == {"m": graph_id}
    with pytest.raises(OSError):
        store._read_note(base._deletion_marker(graph_id))


def test_no_two_files_differ_only_in_case(tmp_path):
    store = open_store(str(tmp_path))
    for name in ("ab", "Ab", "aB", "AB"):
        store.set_name(name, put(store, 100))
    assert len({path.name.lower() for path in (tmp_path / NAMES).glob("*.id")}) == 4


def test_files_changed_by_hand_cost_only_their_own_names(tmp_path):
    store, folder = open_store(str(tmp_path)), tmp_path / NAMES
    kept, removed = put(store, 100, seed=1), put(store, 100, seed=2)
    store.set_name("removed", removed)
    (tmp_path / f"{removed}.safetensors").unlink()
    (folder / "edited.id").write_text(f"\ufeff{kept}\r\n")
    (folder / "damaged.id").write_text(kept[:30])
    (folder / "notes.txt").write_text(kept)
    (folder / "folder.id").mkdir()
    assert store.live_names() == {"edited": kept}
    for name in ("damaged", "folder"):
        store.set_name(name, kept)
    assert store.names.of(kept) == ["damaged", "edited", "folder"]
