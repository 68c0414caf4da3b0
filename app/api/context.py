"""The WebSocket of one `MLContext`."""

from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from webnn_server.app.api.services import Provided
from webnn_server.app.context.frames import SUBPROTOCOL, ProtocolError
from webnn_server.app.context.session import serve_context
from webnn_server.app.errors import GoneError

router = APIRouter()
_CLOSED = (WebSocketDisconnect, RuntimeError)  # the latter if the closing was seen before


class _BinarySocket:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def receive(self) -> bytes:
        event = await self._socket.receive()
        if event["type"] == "websocket.disconnect":
            raise GoneError("the socket closed")
        message: bytes | None = event.get("bytes")
        if message is None:
            raise ProtocolError("a message is text; it must be binary")
        return message

    async def send(self, message: bytes) -> None:
        try:
            await self._socket.send_bytes(message)
        except _CLOSED:
            raise GoneError("the socket closed") from None


@router.websocket("/v1/context")
async def context(socket: WebSocket, services: Provided) -> None:
    if SUBPROTOCOL not in socket.scope["subprotocols"]:
        await socket.accept()
        await socket.close(status.WS_1002_PROTOCOL_ERROR, f"offer the subprotocol {SUBPROTOCOL}")
        return
    await socket.accept(SUBPROTOCOL)
    await serve_context(_BinarySocket(socket), services.contexts)
    with suppress(*_CLOSED):
        await socket.close(status.WS_1008_POLICY_VIOLATION)
