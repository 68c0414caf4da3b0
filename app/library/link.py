"""The link between a context's callers and the worker thread that carries out their calls.

The transport and the record of what the server holds belong to the worker, so no
`KeyboardInterrupt` can leave them half changed; see shielding.py.
"""

import itertools
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, TypeVar

from webnn_server.app.context.frames import Reply
from webnn_server.app.library.errors import ContextLostError, InvalidError, WebNNError, error_for
from webnn_server.app.library.shielding import NeverRunError, ShieldedCall, Signal, start_thread
from webnn_server.app.library.transport import Cancellation, Request, Transport

T = TypeVar("T")
# Freed handles go with the next request, or by themselves once none has come for so long.
IDLE_SECONDS = 0.1


def require_success(replies: Sequence[Reply]) -> None:
    """Raise the first refusal among these replies."""
    for reply in replies:
        if error := reply.header.get("error"):
            raise error_for(error["status"], error["message"])


class Handle:
    """The number of a tensor or a graph on the server, which is freed when this object is."""

    __slots__ = ("__weakref__", "is_freed", "link", "number", "reference")

    def __init__(self, link: "Link", number: int, freed: "deque[weakref.ref[Handle]]") -> None:
        self.link, self.number, self.is_freed = link, number, False
        # Unlike `__del__`, this callback runs no Python code that an interrupt could cut short.
        self.reference = weakref.ref(self, freed.append)

    def free(self) -> None:
        """Free it without waiting for the last reference to go."""
        self.is_freed = True
        self.link.channel.freed.append(self.reference)

    def __reduce__(self) -> NoReturn:
        raise InvalidError("a graph or a tensor cannot be copied or pickled; read the tensor")


class Channel:
    """Sends a context's requests, and records the handles that the server holds for it.

    Only the worker thread calls its methods.
    """

    transport: Transport

    def __init__(self, link: "Link") -> None:
        self.link = weakref.ref(link)
        self.freed: deque[weakref.ref[Handle]] = deque()  # any thread may append
        self.why_ended = ""  # any thread may set it
        self.numbers = itertools.count(1)
        self._held: dict[weakref.ref[Handle], int] = {}
        self._to_destroy: list[int] = []
        self._cancellation = Cancellation(lambda: False, lambda: False)

    def begin_call(self, is_abandoned: Callable[[], bool]) -> None:
        """Collect the freed handles. One that is freed during a call stays valid until it ends."""
        self._cancellation = Cancellation(
            lambda: is_abandoned() or bool(self.why_ended), lambda: bool(self.why_ended)
        )
        while self.freed:
            if number := self._held.pop(self.freed.popleft(), None):
                self._to_destroy.append(number)

    def number_of(self, handle: Handle, what: str, name: str | None = None) -> int:
        """Return a handle's number, or refuse it if it is destroyed or of another context."""
        is_ours = handle.link is self.link()
        if is_ours and not handle.is_freed:
            return handle.number
        fault = "has been destroyed" if is_ours else "belongs to another context"
        raise InvalidError(f"{what} {fault}" if name is None else f"{what} {name!r} {fault}")

    def adopt(self, number: int) -> Handle:
        """Return the handle that owns a number which the server has just taken."""
        if not (link := self.link()):
            raise ContextLostError("nothing refers to the context any more")
        handle = Handle(link, number, self.freed)
        self._held[handle.reference] = number
        return handle

    def exchange(self, requests: Sequence[Request]) -> list[Reply]:
        """Send requests behind the pending frees, and return the replies, refusals included."""
        if self._cancellation.of_call():
            raise ContextLostError(self.why_ended) if self.why_ended else WebNNError("interrupted")
        freed, self._to_destroy, first = self._to_destroy, [], []
        if requests and requests[0].header["op"] == "compute":
            requests[0].header["destroy"] = freed  # which reuses their buffers
        else:
            first = [Request({"op": "destroy", "handle": number}) for number in freed]
        if not (first or requests):
            return []
        try:
            replies = self.transport.exchange([*first, *requests], self._cancellation)
        except ContextLostError as error:
            self.why_ended = self.why_ended or str(error)
            raise ContextLostError(self.why_ended) from None
        except WebNNError:  # nothing was sent
            self._to_destroy = freed
            raise
        return replies[len(first) :]

    def ask(self, *requests: Request) -> Reply:
        """Send requests, raise the first refusal, and return the last reply."""
        replies = self.exchange(requests)
        require_success(replies)
        return replies[-1]

    def create(self, requests: Sequence[Request], member: str) -> tuple[list[Handle], list[Reply]]:
        """Send requests that each create something, with a new handle as their `member`."""
        for request in requests:
            request.header[member] = next(self.numbers)
        replies = self.exchange(requests)
        # A refused request takes its handle too.
        handles = [self.adopt(request.header[member]) for request in requests]
        if any("error" in reply.header for reply in replies):
            handles.clear()  # or a traceback would hold them
            require_success(replies)
        return handles, replies


class _Worker:
    """The thread that runs a context's calls in order, until the context ends or is dropped."""

    def __init__(self, channel: Channel) -> None:
        self.calls: SimpleQueue[ShieldedCall[Any] | None] = SimpleQueue()  # None only wakes it
        self.stopped, self._channel = Signal(), channel
        start_thread(self._serve)

    def _serve(self) -> None:
        channel = self._channel
        try:
            while channel.link() and not channel.why_ended:
                self._run_next_call()
            if hasattr(channel, "transport"):
                channel.transport.close()
        finally:
            self.stopped.set()

    def _run_next_call(self) -> None:
        call = None
        with suppress(Empty):
            call = self.calls.get(timeout=IDLE_SECONDS)
        self._channel.begin_call(lambda: bool(call and call.is_abandoned))
        if call:
            call.run()
        else:
            with suppress(ContextLostError):  # the next call reports it
                self._channel.exchange([])


class Link:
    """What a context, its graphs and its tensors share. The context ends when it is dropped."""

    def __init__(self, open_transport: Callable[[], Transport]) -> None:
        self._process, self.channel = os.getpid(), Channel(self)
        self._worker = _Worker(self.channel)
        try:
            self.run(lambda channel: setattr(channel, "transport", open_transport()))
        except BaseException:
            self.channel.why_ended = "the context could not be opened"
            raise
        self.transport = self.channel.transport  # for its limits only

    def run(self, work: Callable[[Channel], T]) -> T:
        """Run `work` on the worker thread, after all earlier calls, and return its result.

        After an interrupt, `work` sends no further request, and what it has created is freed.
        """
        if os.getpid() != self._process:  # the worker did not survive the fork
            raise ContextLostError("the context belongs to the process that this one forked from")
        channel, worker = self.channel, self._worker
        if not channel.why_ended:
            with suppress(NeverRunError):
                call = ShieldedCall(lambda: work(channel))
                return call.submit_and_wait(worker.calls.put, lambda: worker.stopped.is_set)
        raise ContextLostError(channel.why_ended)

    def writes(self, number: int, data: memoryview) -> Iterator[Request]:
        """Split the writing of a tensor into requests that the transport can carry."""
        step = self.transport.most_payload_bytes
        for start in range(0, len(data), step):
            header = {"op": "write", "tensor": number, "offset": start}
            yield Request(header, data[start : start + step])

    def close(self, why: str) -> None:
        """End the context and any call in progress, and wait until all is freed."""
        channel, worker = self.channel, self._worker
        channel.why_ended = channel.why_ended or why
        if os.getpid() != self._process:
            return
        worker.calls.put(None)
        # A finalizer can call this on one of the daemon threads that the worker itself waits for.
        if not (sys.is_finalizing() or threading.current_thread().daemon):
            worker.stopped.wait()
