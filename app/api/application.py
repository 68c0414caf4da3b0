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
from webnn_server.app.context.holdings import Memory
from webnn_server.app.discovery import exported
from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer
from webnn_server.app.engine.model_files import serve_files
from webnn_server.app.engine.quotas import Share
from webnn_server.app.errors import UnauthorizedError
from webnn_server.app.settings import Settings
from webnn_server.app.store import open_store


def _create_services(settings: Settings, engine: Engine | None) -> Services:
    store = open_store(settings.store, settings.max_store_bytes)
    engine = engine or Engine(settings.adapter, settings.variants, settings, tuning=settings.tuning)
    memory = Memory.within(settings)
    services = Services(
        settings,
        engine,
        Catalog(engine, store),
        Importer(settings, store),
        find_suites([BUILT_IN, *settings.fixtures]),
        Share("open contexts", "max_contexts", settings.max_contexts),
        Share("requests in progress", "max_queue", settings.max_queue),
        memory.host,
        memory.device,
        memory.remembered,
    )
    gauge = engine.metrics.gauge
    gauge("contexts", "Open contexts.", lambda: services.contexts.total)
    gauge("requests_in_progress", "Admitted HTTP requests.", lambda: services.requests.total)
    gauge("imports", "Imports that are running or waiting.", services.importer.turns.__len__)
    gauge("host_bytes", "Memory set aside for requests.", lambda: services.host_bytes.total)
    gauge(
        "remembered_bytes", "Constants kept for asking.", lambda: services.remembered.recent_bytes
    )
    return services


def create_app(settings: Settings, engine: Engine | None = None) -> FastAPI:
    """Raises a `ServiceError` if the settings cannot work, so that the server never half starts."""
    if settings.lacks_token:
        raise UnauthorizedError(f"{settings.host} is not loopback: set WEBNN_TOKEN, or --no-auth")
    services = _create_services(settings, engine)
    most = services.engine.max_tensor_bytes
    serve_files(settings.model, services.catalog, services.importer, most)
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
