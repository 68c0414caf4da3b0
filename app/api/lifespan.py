"""What runs beside the requests: worker threads, and the watchdog of the device."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from fastapi import FastAPI

from webnn_server.app.api.services import Services

logger = logging.getLogger("webnn")
_TICK_SECONDS = 0.1
# Between the loss of the device and the exit, requests in flight get their errors.
_FAREWELL_SECONDS = 1


async def _watch_device(services: Services) -> None:
    """Exit once the device is lost or hangs. Only a new process can undo either."""
    scheduler = services.engine.scheduler
    while not scheduler.lost:
        await asyncio.sleep(_TICK_SECONDS)
        scheduler.check_for_hang(services.settings.hang_seconds)
        services.engine.free_idle_scratch()
    logger.error("Exiting, to be restarted: %s", scheduler.lost)
    await asyncio.sleep(_FAREWELL_SECONDS)
    os._exit(1)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    services: Services = app.state.services
    # Threads wait for the device, so each caller may need one. They start only when needed.
    most_callers = 2 * (services.settings.max_queue + services.settings.max_contexts)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(most_callers, "work"))
    watchdog = asyncio.create_task(_watch_device(services))
    try:
        yield
    finally:
        watchdog.cancel()
