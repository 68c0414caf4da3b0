"""What the routes work with."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from webnn_server.app.context.host import ContextHost
from webnn_server.app.engine.accounts import Cost, Ledger
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer
from webnn_server.app.engine.model import StoredModel
from webnn_server.app.settings import Settings
from webnn_server.app.store.names import NAME


@dataclass(frozen=True)
class Services:
    settings: Settings
    engine: Engine
    catalog: Catalog
    importer: Importer
    contexts: ContextHost
    suites: dict[str, Path]

    @property
    def ledger(self) -> Ledger:
        return self.contexts.ledger

    def hold_memory(self, size: int) -> None:
        """Count `size` bytes of host memory against this HTTP request until it ends."""
        caller = CALLER.get()
        caller.host_bytes += size
        self.settings.require("max_host_bytes", caller.host_bytes, "this needs about {} bytes")
        caller.on_exit.enter_context(self.ledger.hold(Cost(host_bytes=size)))

    async def resolve(self, id_or_name: str) -> str:
        """Return the id of the graph that a request is about, and note it for the log."""
        graph_id = id_or_name
        if NAME.fullmatch(id_or_name):
            graph_id = await asyncio.to_thread(self.catalog.resolve, id_or_name)
        CALLER.get().model = id_or_name[:64]
        return graph_id

    async def open(self, graph_id: str) -> StoredModel:
        return self.catalog.find(graph_id) or await asyncio.to_thread(self.catalog.open, graph_id)

    def model_name(self) -> str:
        """Return the name that this request's call is counted under."""
        return self.catalog.name_of(CALLER.get().model)


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


Provided = Annotated[Services, Depends(_services)]
