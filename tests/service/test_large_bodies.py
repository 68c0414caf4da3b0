"""The parts that keep large bodies cheap: reused buffers, and one timer for all pieces."""

import asyncio
import weakref

import numpy as np
import pytest

from tests.service.support import wait_until
from webnn_server.app.api.stalls import StallTimeout
from webnn_server.app.runtime import host_memory
from webnn_server.app.runtime.host_memory import SMALLEST_KEPT, host_buffer


def block_of(buffer):
    return weakref.ref(buffer.base.obj)


@pytest.mark.parametrize(
    "view",
    [lambda a: a[8:][8:].view("f4"), lambda a: a.data[8:], lambda a: np.frombuffer(a.data[8:])[1:]],
)
def test_a_buffer_is_reused_only_when_its_last_view_is_gone(view):
    host_memory.free_spares()
    first = host_buffer(SMALLEST_KEPT)
    block, held = block_of(first), view(first)
    del first
    second = host_buffer(SMALLEST_KEPT)
    assert block_of(second)() is not block()
    del held
    assert block_of(host_buffer(SMALLEST_KEPT))() is block() is not None


def test_a_spare_is_freed_for_another_size_and_after_a_while(monkeypatch):
    small = block_of(host_buffer(SMALLEST_KEPT))
    assert small() is not None
    large = block_of(host_buffer(2 * SMALLEST_KEPT))
    assert small() is None and large() is not None
    monkeypatch.setattr(host_memory, "KEEP_SECONDS", 0)
    wait_until(lambda: large() is None)


def test_only_one_long_pause_is_a_stall():
    async def receive():
        timeout = StallTimeout(0.3)
        for _ in range(8):
            with timeout:
                await asyncio.sleep(0.05)
        await asyncio.sleep(0.4)  # the server's own time does not count
        with pytest.raises(TimeoutError), timeout:
            await asyncio.Event().wait()
        assert not asyncio.current_task().cancelling()
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError), timeout:
            await asyncio.Event().wait()

    asyncio.run(receive())
