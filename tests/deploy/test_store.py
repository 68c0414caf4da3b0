"""What a folder and a bucket both promise, and how each of them fails."""

import random
import resource
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.deploy.s3 import BUCKET, environment, running_s3
from tests.servers import free_port
from webnn_server.app.errors import NotFoundError, ServiceError, StorageError, TooLargeError
from webnn_server.app.store import content_id, open_store
from webnn_server.app.store.base import CorruptBundleError

HEADER = (2).to_bytes(8, "little") + b"{}"


def bundle(size, seed=0):
    content = HEADER + random.Random(seed).randbytes(size - len(HEADER))
    return content_id([content]), content


def put(store, size, seed=0):
    graph_id, content = bundle(size, seed)
    store.put(graph_id, iter([content[:9], memoryview(content)[9:], b""]))
    return graph_id


def visible(folder):
    return sorted(path.stem for path in folder.iterdir() if path.name != ".lock")


@pytest.fixture(params=["folder", "bucket"])
def location(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "new" / "store")
    request.getfixturevalue("s3")
    return f"s3://{BUCKET}/{uuid.uuid4()}/graphs/"


@pytest.mark.parametrize("size", [100, 20_000_000])
def test_a_bundle_put_by_one_server_is_there_for_another(location, size):
    graph_id, other = put(open_store(location), size), open_store(location)
    assert other.sizes() == {graph_id: size}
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
