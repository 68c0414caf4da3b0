"""Request and response bodies: JSON, or safetensors as application/octet-stream."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from app.graph import safetensors, strict_json
from app.graph.tensors import Tensor
from app.store import map_file

BINARY = "application/octet-stream"
# Work on fewer bytes or elements than this takes less time than handing it to a thread.
SMALL = 1 << 12
T = TypeVar("T")


def is_binary(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == BINARY


def wants_binary(request: Request) -> bool:
    """Whether Accept prefers safetensors to JSON."""
    qualities = {}
    for entry in request.headers.get("accept", "").lower().replace(" ", "").split(","):
        media_type, _, parameters = entry.partition(";")
        qualities[media_type] = (
            parameters.partition("q=")[2].rstrip("0.") if "q=" in parameters else "1"
        )
    return qualities.get(BINARY, "") > qualities.get("application/json", "")


async def off_loop(size: int, work: Callable[[], T]) -> T:
    return work() if size < SMALL else await asyncio.to_thread(work)


async def spooled_body(request: Request) -> Any:
    """The body in a mapped temporary file, so that a large bundle never sits on the heap."""
    with tempfile.TemporaryFile() as file:
        async for chunk in request.stream():
            file.write(chunk)
        return map_file(file)


def json_response(
    document: Any, status: int = 200, media_type: str = "application/json"
) -> Response:
    return Response(strict_json.dumps(document), status, media_type=media_type)


async def tensors_response(request: Request, tensors: Mapping[str, Tensor]) -> Response:
    size = sum(tensor.array.size for tensor in tensors.values())
    if not wants_binary(request):
        return await off_loop(
            size, lambda: json_response({"outputs": {n: t.to_json() for n, t in tensors.items()}})
        )
    pieces = list(safetensors.write(tensors))
    if size < SMALL:
        return Response(b"".join(pieces), media_type=BINARY)

    async def stream() -> AsyncIterator[bytes | memoryview]:
        for piece in pieces:
            yield piece

    length = {"content-length": str(sum(map(len, pieces)))}
    return StreamingResponse(stream(), headers=length, media_type=BINARY)
