"""A Python function as a side. It has its own process, since an implementation may crash."""

import importlib
import multiprocessing
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from webnn_server.app.comparison.piece import Piece
from webnn_server.app.comparison.sides import GRAPH_SECONDS, read_outputs
from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.errors import InvalidError, ServiceError, shown
from webnn_server.app.graph.tensors import Tensor

_EXIT_SECONDS = 5


def outputs_of(run: Callable[[Any], Any], graph: dict[str, Any]) -> dict[str, Tensor]:
    """Call a user's function. Whatever it raises is a refusal."""
    try:
        outputs = run(graph)
    except Exception as error:
        raise RefusedError(type(error).__name__, str(error)) from None
    return read_outputs(outputs)


def _serve(name: str, pipe: Connection) -> None:
    """Send why the function cannot be loaded, or "". Then answer each graph that arrives."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no second traceback
    module, _, function = name.partition(":")
    sys.path.insert(0, str(Path.cwd()))
    try:
        run = getattr(importlib.import_module(module), function)
    except Exception as error:  # the module is the user's, and may fail in any way
        return pipe.send(repr(error))
    pipe.send("" if callable(run) else "it is not a function")
    with suppress(EOFError, ConnectionError):
        while True:
            try:
                pipe.send(outputs_of(run, pipe.recv()))
            except RefusedError as refusal:
                pipe.send((refusal.name, refusal.detail))


class Function:
    """A function that is named as `module:function`. If its process ends, that is a refusal."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self.name, theirs))
        self._process.start()
        theirs.close()
        try:
            failure = self._receive()
        except EOFError:
            failure = self._ending()
        if failure:
            self.close()
            raise InvalidError(f"cannot load {shown(self.name)}: {failure}")

    def _receive(self) -> Any:
        if not self._pipe.poll(GRAPH_SECONDS):
            self._process.kill()
            raise ServiceError(f"{self.name} gave no answer in {GRAPH_SECONDS} s")
        return self._pipe.recv()

    def _ending(self) -> str:
        """Wait for the process that has closed its pipe, and say how it ended."""
        self.close()
        code = self._process.exitcode or 0
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
        return f"its process ended with {how}"

    def close(self) -> None:
        self._pipe.close()
        self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._process.join()

    def run(self, piece: Piece) -> dict[str, Tensor]:
        if self._pipe.closed:
            self._start()
        try:
            self._pipe.send(piece.to_request(Tensor.to_json))
            answer: dict[str, Tensor] | tuple[str, str] = self._receive()
        except (EOFError, ConnectionError):
            raise RefusedError("Crash", self._ending()) from None
        if isinstance(answer, tuple):
            raise RefusedError(*answer)
        return answer
