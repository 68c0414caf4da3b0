"""Large copies on several cores, which stand idle while data goes to or from the device."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

SMALLEST_SHARE = 2 << 20
_CORES = min(os.cpu_count() or 1, 4)  # more would only wait for memory
_helpers = ThreadPoolExecutor(_CORES, thread_name_prefix="copy")


def copy_bytes(destination: memoryview, source: bytes | memoryview) -> None:
    shares = min(len(source) // SMALLEST_SHARE, _CORES)
    if shares < 2:
        destination[:] = source
        return
    parts = (
        np.array_split(np.frombuffer(data, np.uint8), shares) for data in (destination, source)
    )
    list(_helpers.map(np.copyto, *parts))
