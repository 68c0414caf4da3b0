"""Request and response bodies: JSON, or safetensors as application/octet-stream."""

import asyncio
import mmap
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, TypeVar

import mimeparse
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from webnn_server.app.engine.callers import CALLER
from webnn_server.app.errors import StorageError, UnreadableError, shown
from webnn_server.app.graph import safetensors, strict_json
from webnn_server.app.graph.tensors import Tensor, spell
from webnn_server.app.runtime.host_memory import host_buffer
from webnn_server.app.store import Store, map_file
from webnn_server.app.store.files import Content, evict_pages

BINARY = "application/octet-stream"
JSON_LENGTH = "Inference-Header-Content-Length"  # under /v2, where tensors' bytes follow the JSON
# Work on fewer bytes or elements than this takes less time than handing it to a thread.
SMALL = 1 << 12
# Parsed, the JSON `0.5,` takes 32 bytes.
JSON_SWELLING = 8
_PIECE_BYTES = 1 << 20
_PIECE_VALUES = 1 << 15
_LARGEST_UNSPOOLED = 4 << 20
_EVICT_SECONDS = 0.025
_LONGEST_ACCEPT = 1024  # parsing takes quadratic time at worst
T = TypeVar("T")


def is_binary(headers: Mapping[str, str]) -> bool:
    """Return whether the request's body is declared to be safetensors."""
    return headers.get("content-type", "").partition(";")[0].strip().lower() == BINARY


def wants_binary(request: Request) -> bool:
    """Return whether Accept prefers safetensors to JSON, which wins a tie."""
    return _prefers_binary(request.headers.get("accept", "")[:_LONGEST_ACCEPT].lower())


@lru_cache(64)
def _prefers_binary(accept: str) -> bool:
    try:
        return bool(mimeparse.best_match([BINARY, "application/json"], accept) == BINARY)
    except mimeparse.MimeTypeParseException:
        message = f"Accept is {shown(accept)}; it should list media types, such as {BINARY}"
        raise UnreadableError(message) from None


async def off_loop(size: int, work: Callable[[], T]) -> T:
    """Run `work` in a worker thread, unless `size` is too small to be worth the handover."""
    return work() if size < SMALL else await asyncio.to_thread(work)


async def binary_body(request: Request) -> bytes | memoryview:
    """Read the whole body. A large one of known length is copied only once, into one buffer."""
    length = int(request.headers.get("content-length", 0))
    if length < _PIECE_BYTES:
        return await request.body()
    body, filled = host_buffer(length).data, 0
    async for chunk in request.stream():
        body[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    return body[:filled]


@contextmanager
def spooling(store: Store, what: str) -> Iterator[IO[bytes]]:
    """Open a temporary file for an upload. `what` names the upload if writing fails."""
    try:
        with store.spool() as file:
            yield file
    except OSError as error:
        raise StorageError(f"{what} could not be received: {error.strerror}") from None


async def _keep_evicting_pages(mapping: mmap.mmap) -> None:
    """Keep evicting a mapped file's pages from this process, until cancelled.

    Each page is read about once, so keeping it would only add the bundle to our resident memory.
    """
    while True:
        await asyncio.sleep(_EVICT_SECONDS)
        evict_pages(mapping)


def evict_pages_during_request(content: Content) -> None:
    """Keep a mapped bundle out of resident memory until the current request ends."""
    if isinstance(content, mmap.mmap):
        CALLER.get().on_exit.callback(asyncio.create_task(_keep_evicting_pages(content)).cancel)


async def spooled_body(request: Request, store: Store) -> Any:
    """Read the whole body: a small one into memory, a large one into a mapped temporary file."""
    if 0 < int(request.headers.get("content-length", 0)) <= _LARGEST_UNSPOOLED:
        return await request.body()
    with spooling(store, "the bundle") as file:
        pending = bytearray()
        async for chunk in request.stream():
            pending += chunk
            if len(pending) >= _LARGEST_UNSPOOLED:
                await asyncio.to_thread(file.write, pending)
                pending.clear()
        file.write(pending)
        body = map_file(file)
    evict_pages_during_request(body)
    return body


def json_response(
    document: Any, status: int = 200, media_type: str = "application/json"
) -> Response:
    return Response(strict_json.dumps(document), status, media_type=media_type)


def _json_pieces(tensors: Mapping[str, Tensor]) -> Iterator[bytes]:
    """Yield the JSON reply for these outputs in pieces.

    As a list of Python numbers, a whole tensor would take many times its size.
    """
    text = b'{"outputs":{'
    for number, (name, tensor) in enumerate(tensors.items()):
        text += b'%s%s:{"descriptor":%s,"data":[' % (
            b"," if number else b"",
            strict_json.dumps(name),
            strict_json.dumps(tensor.descriptor.to_json()),
        )
        flat = tensor.array.reshape(-1)
        for first in range(0, flat.size, _PIECE_VALUES):
            values = to_json(spell(flat[first : first + _PIECE_VALUES]))[1:-1]
            yield text + (b"," if first else b"") + values
            text = b""
        text += b"]}"
    yield text + b"}}"


async def _sliced(
    pieces: Iterable[bytes | memoryview], *, as_views: bool
) -> AsyncIterator[bytes | memoryview]:
    for piece in pieces:
        for first in range(0, len(piece), _PIECE_BYTES):
            view = memoryview(piece)[first : first + _PIECE_BYTES]
            yield view if as_views else bytes(view)


def tensors_response(request: Request, tensors: Mapping[str, Tensor]) -> Response:
    """Reply with a compute's outputs, as JSON or safetensors according to Accept."""
    size = sum(tensor.descriptor.size for tensor in tensors.values())
    if not wants_binary(request):
        if size < SMALL:
            return Response(b"".join(_json_pieces(tensors)), media_type="application/json")
        return StreamingResponse(_json_pieces(tensors), media_type="application/json")
    return pieces_response(request, list(safetensors.write(tensors)))


def bundle_response(request: Request, graph_id: str, bundle: Content) -> Response:
    evict_pages_during_request(bundle)
    response = pieces_response(request, [memoryview(bundle)])
    response.headers["content-disposition"] = f'attachment; filename="{graph_id}.safetensors"'
    return response


def pieces_response(
    request: Request, pieces: Sequence[bytes | memoryview], media_type: str = BINARY
) -> Response:
    """Reply with the pieces one after another. A large reply is streamed."""
    length = sum(map(len, pieces))
    if length < _PIECE_BYTES:
        return Response(b"".join(pieces), media_type=media_type)
    headers = {"content-length": str(length)}
    # ASGI promises bytes, and Ray relies on it. The server that we start ourselves takes views.
    slices = _sliced(pieces, as_views=getattr(request.app.state, "sends_views", False))
    return StreamingResponse(slices, headers=headers, media_type=media_type)
