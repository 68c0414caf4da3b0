"""The FastAPI application."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI

from app import api
from app.api.openapi import PROBLEMS, add_schemas
from app.api.problems import install_handlers
from app.api.services import Services
from app.callers import Share
from app.catalog import Catalog
from app.conformance.formats import BUILT_IN, find_suites, read_suite
from app.discovery import exported
from app.runtime.engine import Engine
from app.settings import Settings
from app.store import DirectoryStore


def create_app(settings: Settings, engine: Engine | None = None) -> FastAPI:
    """Raises a `ServiceError` if the settings cannot work, so that the server never half starts."""
    for path in find_suites(settings.fixtures).values():
        read_suite(path)
    store = DirectoryStore(Path(settings.store).expanduser())
    engine = engine or Engine(settings.adapter, settings.variants, settings)
    app = FastAPI(
        title="webnn-server",
        version=version("webnn-server"),
        summary="WebNN graphs in over HTTP, computed as WGSL.",
        responses=PROBLEMS,
        redoc_url=None,
    )
    suites = find_suites([BUILT_IN, *settings.fixtures])
    contexts = Share("open contexts", "max_contexts", settings.max_contexts)
    engine.metrics.gauge("contexts", "Open contexts.", lambda: contexts.total)
    app.state.services = Services(settings, engine, Catalog(engine, store), suites, contexts)
    for router in exported(api, "router"):
        app.include_router(router)
    install_handlers(app)
    add_schemas(app)
    return app
