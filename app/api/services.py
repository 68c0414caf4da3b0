"""What the routes work with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from webnn_server.app.context.constants import Remembered
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer
from webnn_server.app.engine.quotas import Share
from webnn_server.app.settings import Settings


@dataclass(frozen=True)
class Services:
    settings: Settings
    engine: Engine
    catalog: Catalog
    importer: Importer
    suites: dict[str, Path]
    contexts: Share
    requests: Share
    host_bytes: Share
    context_bytes: Share  # on the device
    remembered: Remembered

    def hold_memory(self, size: int) -> None:
        """Count `size` bytes of host memory against this HTTP request until it ends."""
        caller = CALLER.get()
        caller.host_bytes += size
        self.settings.require("max_host_bytes", caller.host_bytes, "this needs about {} bytes")
        caller.holdings.enter_context(self.host_bytes.hold(size))


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


Provided = Annotated[Services, Depends(_services)]
