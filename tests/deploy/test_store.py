"""What a folder and a bucket both promise, and how each of them fails."""

import errno
import os
import random
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.deploy.s3 import BUCKET, environment, running_s3
from tests.graphs import call, document, operand
from tests.servers import free_port
from webnn_server.app.engine import descriptions
from webnn_server.app.engine.descriptions import Descriptions
from webnn_server.app.errors import NotFoundError, ServiceError, StorageError, TooLargeError
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.store import content_id, open_store
from webnn_server.app.store.base import NOTES, USAGE, CorruptBundleError

HEADER = (2).to_bytes(8, "little") + b"{}"


def bundle(size, seed=0):
    content = HEADER + random.Random(seed).randbytes(size - len(HEADER))
    return content_id([content]), content


def put(store, size, seed=0):
    graph_id, content = bundle(size, seed)
    store.put(graph_id, iter([content[:9], memoryview(content)[9:], b""]))
    return graph_id


def visible(folder):
    return sorted(path.stem for path in folder.iterdir() if path.name not in (".lock", NOTES))


@pytest.mark.parametrize("size", [100, 20_000_000])
def test_a_bundle_put_by_one_server_is_there_for_another(location, size):
    graph_id, other = put(open_store(location), size), open_store(location)
    assert other.entries() == {graph_id: other.entry(graph_id)}
    assert other.entry(graph_id).size == size
    assert graph_id in other
    assert other.get(graph_id)[:] == bundle(size)[1]
    assert other.outline(graph_id)[:] == HEADER.ljust(size, b"\0")
    other.delete(graph_id)
    assert other.ids() == []


@pytest.mark.parametrize("graph_id", ["0" * 64, "", "../store/x", "A" * 64, "0" * 64 + "\n", "\0"])
def test_an_unknown_id_is_not_found(location, graph_id):
    store = open_store(location)
    assert graph_id not in store
    for method in (store.get, store.outline, store.delete):
        with pytest.raises(NotFoundError):
            method(graph_id)


def test_other_files_are_neither_listed_nor_counted(location):
    store = open_store(location, max_bytes=100)
    store._write("notes.safetensors", [bytes(500)])
    assert [put(store, 100)] == store.ids()


def test_the_size_limit_refuses_only_what_does_not_fit(location):
    store = open_store(location, max_bytes=250)
    first, second = put(store, 150, seed=1), put(store, 100, seed=2)
    with pytest.raises(TooLargeError, match=r"20 bytes .* holds 250, .*max-store-bytes is 250"):
        put(store, 20)
    assert put(store, 150, seed=1) == first
    store.delete(first)
    assert sorted([second, put(store, 20)]) == store.ids()


def test_concurrent_uploads_cannot_pass_the_limit_together(location):
    store = open_store(location, max_bytes=300)

    def upload(seed):
        with suppress(TooLargeError):
            return put(store, 100, seed)

    with ThreadPoolExecutor(8) as pool:
        acknowledged = sorted(filter(None, pool.map(upload, range(8))))
    assert len(acknowledged) == 3
    assert acknowledged == store.ids()


def calls_of(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def test_replicas_keep_one_limit_without_listing_the_store(location, monkeypatch):
    replicas = [open_store(location, max_bytes=1000) for _ in range(2)]
    stored = [put(store, 100, seed) for seed, store in enumerate(replicas)]
    listings = calls_of(monkeypatch, type(replicas[0]), "_list")
    sweeps = calls_of(monkeypatch, Path, "glob")
    stored += [put(replicas[seed % 2], 100, seed) for seed in range(2, 10)]
    replicas[0].delete(stored[0])
    put(replicas[1], 100, seed=10)
    assert listings == sweeps == []
    for store in replicas:
        with pytest.raises(TooLargeError, match="holds 1000"):
            put(store, 20)


def test_no_upload_is_lost_from_the_tally_when_replicas_race(location):
    replicas = [open_store(location, max_bytes=2400) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: put(replicas[seed % 4], 100, seed), range(24)))
    with pytest.raises(TooLargeError, match="holds 2400"):
        put(replicas[0], 20)


def copy_in(store, size, seed):
    graph_id, content = bundle(size, seed)
    store._write(f"{graph_id}.safetensors", [content])
    return graph_id


def test_a_file_copied_into_a_folder_counts_at_once(tmp_path):
    store = open_store(str(tmp_path), max_bytes=250)
    put(store, 100)
    (tmp_path / f"{'0' * 64}.safetensors").write_bytes(bytes(100))
    with pytest.raises(TooLargeError, match="holds 200"):
        put(store, 100, seed=1)


def test_changes_by_hand_count_after_a_restart_and_refuse_nothing_wrongly(location):
    store = open_store(location, max_bytes=250)
    first, _ = put(store, 100), copy_in(store, 100, seed=1)
    with pytest.raises(TooLargeError, match="holds 200"):
        put(open_store(location, max_bytes=250), 100, seed=2)
    store._remove(f"{first}.safetensors")
    assert put(store, 150, seed=2) in store


def test_the_tally_is_counted_afresh_now_and_then(location, monkeypatch):
    monkeypatch.setattr("webnn_server.app.store.usage._MIN_UPLOADS_BETWEEN_COUNTS", 2)
    store = open_store(location, max_bytes=350)
    put(store, 100), copy_in(store, 100, seed=1), put(store, 100, seed=2)
    with pytest.raises(TooLargeError, match="holds 300"):
        put(store, 100, seed=3)


@pytest.mark.parametrize("fault", ["garbled", "unwritable"])
def test_the_limit_holds_without_a_tally(location, monkeypatch, fault):
    store, other = (open_store(location, max_bytes=350) for _ in range(2))
    put(other, 100)
    if fault == "garbled":
        store._write_note(USAGE, b"\xff")
    else:
        monkeypatch.setattr(store, "_replace_tally", lambda usage, version: False)
    put(store, 100, seed=1), put(store, 100, seed=2)
    with pytest.raises(TooLargeError, match="holds 300"):
        put(other, 100, seed=3)


def put_graph(store, length):
    graph = check_graph(document({"x": operand("float32", [length])}, call("relu", "y", input="x")))
    graph_id = content_id(write_bundle(graph))
    store.put(graph_id, write_bundle(graph))
    return graph_id, graph


def test_a_bundle_is_checked_once_for_all_listings_and_servers(location, monkeypatch):
    store, checks = open_store(location), calls_of(monkeypatch, descriptions, "read_bundle")
    listing = Descriptions(store)
    uploaded, (older, _) = listing.of_upload(*put_graph(store, 1)), put_graph(store, 2)
    first = listing.of_all()
    assert uploaded in first
    assert listing.of(older)["outputs"] == {"y": {"dataType": "float32", "shape": [2]}}
    assert listing.of_all() == Descriptions(open_store(location)).of_all() == first
    assert len(checks) == 1
    store.keep_note(older, store.note(older)[:-1])
    assert Descriptions(store).of_all() == first
    open_store(location).delete(older)
    assert (listing.of_all(), store.note(older)) == ([uploaded], b"")
    with pytest.raises(NotFoundError):
        listing.of(older)


def test_descriptions_in_memory_have_a_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(descriptions, "REMEMBERED_BYTES", 1000)
    listing = Descriptions(store := open_store(str(tmp_path)))
    uploaded = [listing.of_upload(*put_graph(store, length)) for length in range(1, 20)]
    assert listing.of_all() == sorted(uploaded, key=lambda description: description["id"])
    assert 0 < sum(map(len, listing._notes.values())) <= 1000


def assert_it_alone_is_named_and_an_upload_mends_it(store, spoil, cause):
    listing = Descriptions(store)
    good, bad = (listing.of_upload(*put_graph(store, length)) for length in (1, 2))
    spoil(f"{bad['id']}.safetensors")
    listed = {description["id"]: description for description in listing.of_all()}
    assert listed[good["id"]] == good
    assert f"{bad['id']}.safetensors cannot be read: {cause}" in listed[bad["id"]]["error"]
    with pytest.raises(CorruptBundleError, match=cause):
        store.get(bad["id"])
    assert put(store, 100) in store
    put_graph(store, 2)
    assert listing.of(bad["id"]) == bad
    assert content_id([store.get(bad["id"])[:]]) == bad["id"]


STRAYS = {
    "loop": (lambda path: path.symlink_to(path.name), "Too many levels of symbolic links"),
    "dangling": (lambda path: path.symlink_to("nothing"), "it is a link to nothing"),
    "pipe": (os.mkfifo, "it is not a file"),
    "folder": (lambda path: (path / "kept").mkdir(parents=True), "it is not a file"),
}


@pytest.mark.parametrize("kind", STRAYS)
def test_a_stray_entry_costs_only_itself(tmp_path, caplog, kind):
    store, (make, cause) = open_store(str(tmp_path), max_bytes=10_000), STRAYS[kind]

    def spoil(name):
        (tmp_path / name).unlink()
        for stray in (name, "stray", f"{'0' * 64}.safetensors"):
            make(tmp_path / stray)

    assert_it_alone_is_named_and_an_upload_mends_it(store, spoil, cause)
    store.delete("0" * 64)
    assert len(store.ids()) == 3
    if kind == "folder":
        assert len(list(tmp_path.glob("*/kept"))) == 3
    else:
        assert caplog.text.count("'stray'") == 1


def test_a_bundle_that_may_not_be_read_costs_only_itself(location, monkeypatch):
    """The refusal is put in by hand, since file modes do not bind root."""
    store, forbidden = open_store(location, max_bytes=10_000), set()

    def guarded(read):
        def attempt(name, *rest):
            if (name, store._entry(name)) in forbidden:
                raise OSError(errno.EACCES, "Permission denied")
            return read(name, *rest)

        return attempt

    def spoil(name):
        store._write(name, [bytes(100)])
        forbidden.add((name, store._entry(name)))

    for method in ("_read", "_read_start"):
        monkeypatch.setattr(store, method, guarded(getattr(store, method)))
    assert_it_alone_is_named_and_an_upload_mends_it(store, spoil, "Permission denied")


@pytest.mark.parametrize("damage", [lambda b: b[:-1] + b"!", lambda b: b[:50], lambda b: b""])
def test_a_corrupt_bundle_is_reported_and_an_upload_repairs_it(location, damage):
    store, (graph_id, content) = open_store(location, max_bytes=100), bundle(100)
    store._write(f"{graph_id}.safetensors", [damage(content)])
    with pytest.raises(CorruptBundleError, match=f"{graph_id} is corrupt"):
        store.get(graph_id)
    put(store, 100)
    assert store.get(graph_id)[:] == content


@pytest.mark.parametrize("content", [b"", b"abc", b"\xff" * 100])
def test_a_bundle_without_a_header_has_no_outline(location, content):
    store = open_store(location)
    store._write(f"{'0' * 64}.safetensors", [content])
    with pytest.raises(CorruptBundleError):
        store.outline("0" * 64)


def test_a_write_that_runs_out_of_room_leaves_the_folder_as_it_was(tmp_path):
    store = open_store(str(tmp_path))
    kept, before = put(store, 100), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, before[1]))
    try:
        with pytest.raises(StorageError, match="could not be stored: File too large"):
            put(store, 1 << 23)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert visible(tmp_path) == [kept]


STALLED_WRITER = """
import os, sys, time
from webnn_server.app.store import open_store
os.fsync = lambda descriptor: (print(flush=True), time.sleep(600))
open_store(sys.argv[1]).put("0" * 64, [bytes(1000)])
"""


@pytest.mark.parametrize("next_step", ["start", "upload"])
def test_a_killed_upload_is_cleared_away_and_a_live_one_is_not(tmp_path, next_step):
    store = open_store(str(tmp_path))
    kept = [put(store, 100)]
    command = [sys.executable, "-c", STALLED_WRITER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as writer:
        try:
            writer.stdout.readline()
            assert open_store(str(tmp_path)).ids() == kept
            assert len(list(tmp_path.glob(".partial-*/*"))) == 1
        finally:
            writer.send_signal(signal.SIGKILL)
    if next_step == "start":
        open_store(str(tmp_path))
    else:
        kept.append(put(store, 200))
    assert visible(tmp_path) == sorted(kept)


def test_an_unusable_location_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"cannot use .*file as the store"):
        open_store(str(tmp_path / "file"))
    with pytest.raises(StorageError, match="a folder or an s3:// address"):
        open_store("ftp://graphs")


@pytest.mark.parametrize("fault", ["bucket", "secret", "endpoint"])
def test_an_unusable_bucket_is_explained_at_the_start(s3, monkeypatch, fault):
    changes = {
        "secret": {"AWS_SECRET_ACCESS_KEY": "wrong"},
        "endpoint": environment(f"http://127.0.0.1:{free_port()}"),
    }
    for name, value in changes.get(fault, {}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(StorageError, match=r"cannot use s3://.* check AWS_ENDPOINT_URL"):
        open_store(f"s3://{'absent' if fault == 'bucket' else BUCKET}")


def test_a_bucket_that_goes_away_is_unavailable_not_empty(tmp_path, monkeypatch):
    with running_s3(tmp_path) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        store = open_store(f"s3://{BUCKET}")
    for attempt in (store.ids, lambda: store.get("0" * 64), lambda: put(store, 200)):
        with pytest.raises(ServiceError) as caught:
            attempt()
        assert caught.value.status == 503
        assert "127.0.0.1" not in caught.value.detail
