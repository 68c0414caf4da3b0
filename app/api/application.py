"""The FastAPI application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware import Middleware
from fastapi_offline import FastAPIOffline

from webnn_server.app import api
from webnn_server.app.api.access import Access
from webnn_server.app.api.admission import Admission
from webnn_server.app.api.lifespan import lifespan
from webnn_server.app.api.observation import Observation
from webnn_server.app.api.openapi import PROBLEMS, add_schemas
from webnn_server.app.api.problems import install_handlers
from webnn_server.app.api.queries import refuse_unknown_query_keys
from webnn_server.app.api.services import Services
from webnn_server.app.conformance.formats import BUILT_IN, find_suites
from webnn_server.app.context.host import ContextHost
from webnn_server.app.context.recording import Recorder
from webnn_server.app.discovery import exported
from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer
from webnn_server.app.engine.model_files import store_files, warm_names
from webnn_server.app.errors import UnauthorizedError
from webnn_server.app.settings import Settings
from webnn_server.app.store import open_store


def _create_services(settings: Settings, engine: Engine | None) -> Services:
    store = open_store(settings.store, settings.max_store_bytes)
    engine = engine or Engine(
        settings.adapter, settings.variants, settings, settings.tuning, settings.deadline_seconds
    )
    catalog, importer = Catalog(engine, store), Importer(settings, store, engine.headroom)
    recorder = Recorder(settings.record, settings) if settings.record else None
    contexts = ContextHost(engine, settings, catalog, importer, recorder)
    gauge, ledger, constants = engine.metrics.gauge, contexts.ledger, contexts.constants
    gauge("contexts", "Open contexts.", lambda: ledger.total.contexts)
    gauge("requests_in_progress", "Admitted HTTP requests.", lambda: ledger.total.requests)
    gauge("imports", "Imports that are running or waiting.", importer.slots.__len__)
    gauge("host_bytes", "Memory set aside for requests.", lambda: ledger.total.host_bytes)
    gauge("remembered_bytes", "Constants kept for asking.", lambda: constants.recent.currsize)
    suites = find_suites([BUILT_IN, *settings.fixtures])
    return Services(settings, engine, catalog, importer, contexts, suites)


def create_app(
    settings: Settings, engine: Engine | None = None, *, is_restart: bool = False
) -> FastAPI:
    """Build the application, or raise a `ServiceError`, so that the server never half starts.

    A restart leaves the `--model` files alone: they may be gone, or their names moved since.
    """
    if settings.lacks_token:
        raise UnauthorizedError(f"{settings.host} is not loopback: set WEBNN_TOKEN, or --no-auth")
    services = _create_services(settings, engine)
    if not is_restart:
        store_files(settings.model, services.engine, services.catalog, services.importer)
    warm_names(settings.model, services.engine, services.catalog)
    # Swagger UI from another host would fail offline, and could read the console's token.
    app = FastAPIOffline(
        static_url="/docs/static",
        title="webnn-server",
        version=version("webnn-server"),
        summary="WebNN graphs in over HTTP, computed as WGSL.",
        responses=PROBLEMS,
        dependencies=[Depends(refuse_unknown_query_keys)],
        docs_url=None,  # console.py serves it, with a link back
        redoc_url=None,
        lifespan=lifespan,
        middleware=[
            Middleware(Observation, services.engine.metrics),
            Middleware(Access, settings),
            Middleware(Admission, services),
        ],
    )
    app.state.services = services
    for router in exported(api, "router"):
        app.include_router(router)
    install_handlers(app)
    add_schemas(app, has_token=settings.token is not None)
    return app
