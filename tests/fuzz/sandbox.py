"""Checks inputs in a child process, so that an abort or a hang is a finding like any other."""

import multiprocessing
import os
import resource
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz import subject
from tests.fuzz.targets import TARGETS

MEMORY_BYTES = 6 << 30
ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Fault:
    kind: str  # the same for every input that meets the same fault
    detail: str = ""


def _fault(error):
    frames = traceback.extract_tb(error.__traceback__)
    *_, ours = (
        f for f in frames if ROOT in Path(f.filename).parents and "site-p" not in f.filename
    )
    kind = f"{type(error).__name__} at {Path(ours.filename).relative_to(ROOT)}:{ours.lineno}"
    return Fault(kind, "".join(traceback.format_exception(error, limit=-5))[-3000:])


def _serve(connection, scratch, compile_seconds):
    subject.CLOCK.allowance = compile_seconds
    if compile_seconds is not None:
        os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"  # it would hide a slow compile's repeat
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    tempfile.tempdir = scratch
    while True:
        target, data = connection.recv()
        try:
            connection.send(TARGETS[target].check(data))
        except subject.SlowCompileError as error:
            connection.send(Fault("slow compile", str(error)))
        except Exception as error:
            connection.send(_fault(error))


class Sandbox:
    def __init__(self, hang_seconds, compile_seconds=None):
        """Compiles are timed only if `compile_seconds` is given."""
        self._hang_seconds, self._compile_seconds = hang_seconds, compile_seconds
        self._scratch = tempfile.TemporaryDirectory()
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        arguments = theirs, self._scratch.name, self._compile_seconds
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()
        theirs.close()

    def _stop(self):
        self._process.kill()
        self._process.join()
        self._connection.close()

    def check(self, target, data):
        """The target's word for how far the input got, or a `Fault`."""
        try:
            self._connection.send((target, data))
            if self._connection.poll(self._hang_seconds):
                return self._connection.recv()
            fault = Fault("hang", f"no answer in {self._hang_seconds} s")
        except (EOFError, ConnectionError):
            self._process.join()
            fault = Fault("abort", f"the process ended with {self._process.exitcode}")
        self._stop()
        self._start()
        return fault

    def close(self):
        self._stop()
        self._scratch.cleanup()
