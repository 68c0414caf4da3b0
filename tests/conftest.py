import os

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import running_server
from webnn_server.app.service.engine import Engine

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def engine():
    return Engine(os.environ.get("WEBNN_ADAPTER"), os.environ.get("WEBNN_VARIANTS"))


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def either_engine(request, engine):
    """Each set of kernel variants in turn."""
    if request.param == engine.target.variants:
        return engine
    return Engine(os.environ.get("WEBNN_ADAPTER"), request.param)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server process that tests share."""
    with running_server(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client
