"""What the routes work with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from app.callers import Share
from app.catalog import Catalog
from app.runtime.engine import Engine
from app.settings import Settings


@dataclass(frozen=True)
class Services:
    settings: Settings
    engine: Engine
    catalog: Catalog
    suites: dict[str, Path]
    contexts: Share


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


Provided = Annotated[Services, Depends(_services)]
