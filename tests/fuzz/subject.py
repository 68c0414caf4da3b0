"""The application under test, in this process."""

import tempfile
import time
from dataclasses import dataclass
from functools import cache, partial

from fastapi.testclient import TestClient

from webnn_server.app.api.application import create_app
from webnn_server.app.graph import strict_json
from webnn_server.app.runtime.precompile import precompile
from webnn_server.app.settings import Settings

# A graph may rightly take minutes, which would look like a hang. Larger ones are refused.
MAX_DEVICE_WORK = 1 << 27


class SlowCompileError(Exception):
    pass


@dataclass
class CompileClock:
    """A graph's shaders may take `allowance` CPU seconds, and half as much for each kB of it."""

    allowance: float | None = None

    def compile_shaders(self, plan, input_bytes):
        started = time.process_time()  # of all threads, and so the driver's too
        for kernel in plan.shaders:
            engine().submit(partial(precompile, engine().device, kernel)).result()
        spent = time.process_time() - started
        if spent > (allowed := self.allowance * (1 + input_bytes / 2000)):
            raise SlowCompileError(
                f"{len(plan.shaders)} shaders took {spent:.1f} CPU seconds to compile; "
                f"{input_bytes} bytes may take {allowed:.1f}"
            )


CLOCK = CompileClock()


@cache
def client():
    settings = Settings(store=tempfile.mkdtemp(), max_work=MAX_DEVICE_WORK)
    return TestClient(create_app(settings), base_url="http://localhost").__enter__()


def engine():
    return client().app.state.services.engine


def refused(error):
    assert error.status < 500, error.detail
    strict_json.dumps(error.to_problem())
    assert len(error.detail) < 20_000, "the message quotes the input at length"
    return "refused"
