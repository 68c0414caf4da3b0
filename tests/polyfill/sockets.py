"""The protocol, spoken without the polyfill."""

import json
from contextlib import contextmanager

from websockets.sync.client import connect

from webnn_server.app.context import frames


def socket_url(client):
    return str(client.base_url.copy_with(scheme="ws", path="/v1/context"))


class RawContext:
    def __init__(self, socket):
        self.socket = socket
        self._replies = []
        self.greeting, _ = self.receive()

    def send(self, op, payload=b"", **members):
        self.socket.send(frames.encode({"op": op, **members}, payload))

    def receive(self):
        self._replies = self._replies or list(frames.split(self.socket.recv(120)))
        header, payload = self._replies.pop(0)
        return json.loads(bytes(header)), bytes(payload)

    def ask(self, op, payload=b"", **members):
        self.send(op, payload, id=7, **members)
        return self.receive()


@contextmanager
def raw_context(client, origin=None):
    with connect(
        socket_url(client),
        subprotocols=[frames.SUBPROTOCOL],
        origin=origin,
        max_size=None,
        proxy=None,
        open_timeout=None,
    ) as socket:
        yield RawContext(socket)
