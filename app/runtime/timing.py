"""Each dispatch's time on the device, by timestamp queries. For the device thread only."""

from collections.abc import Sequence

import numpy as np
import wgpu

from webnn_server.app.errors import ServiceError
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.native import Dispatch, encode_pass

_MOST_AT_ONCE = 2048  # a query set holds twice as many timestamps


def milliseconds(device: Device, dispatches: Sequence[Dispatch]) -> list[float]:
    if not device.has_timestamps:
        raise ServiceError(f"the adapter has no timestamp queries: {device.adapter}")
    starts = range(0, len(dispatches), _MOST_AT_ONCE)
    return [time for at in starts for time in _timed(device, dispatches[at : at + _MOST_AT_ONCE])]


def _timed(device: Device, dispatches: Sequence[Dispatch]) -> list[float]:
    count = 2 * len(dispatches)
    queries = device.handle.create_query_set(type="timestamp", count=count)
    usage = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
    resolved = device.allocate(8 * count, usage)
    with device.commands() as encoder:
        for at, dispatch in enumerate(dispatches):
            writes = {
                "query_set": queries,
                "beginning_of_pass_write_index": 2 * at,
                "end_of_pass_write_index": 2 * at + 1,
            }
            encode_pass(encoder, [dispatch], timestamp_writes=writes)
        encoder.resolve_query_set(queries, 0, count, resolved, 0)
    ticks = np.frombuffer(device.handle.queue.read_buffer(resolved), np.int64)
    device.destroy_buffer(resolved)
    times: list[float] = ((ticks[1::2] - ticks[0::2]) * device.timestamp_period() / 1e6).tolist()
    return times
