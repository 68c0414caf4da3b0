import json
import os
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

from tests.drivers.degraded import degrade
from tests.servers import running_server
from webnn_server.app.engine.engine import Engine
from webnn_server.shaders.tuning import Tuning

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--degraded", action="store_true", help="make built-ins as inexact as WGSL permits"
    )
    parser.addoption("--tuned", type=json.loads, help="fields of `Tuning` to change, as JSON")


@pytest.fixture(scope="session", autouse=True)
def _private_tuning(tmp_path_factory):
    """No test, and no process that it starts, sees what the user has tuned."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEBNN_TUNING", str(tmp_path_factory.mktemp("tuning")))
        yield


def _engine(request, variants):
    engine = Engine(os.environ.get("WEBNN_ADAPTER"), variants)
    if changes := request.config.getoption("tuned"):
        tuned = Tuning(**engine.target.tuning.model_dump() | changes)
        engine.target = engine.device.target = replace(engine.target, tuned=tuned)
    return degrade(engine) if request.config.getoption("degraded") else engine


@pytest.fixture(scope="session")
def engine(request):
    return _engine(request, os.environ.get("WEBNN_VARIANTS"))


@pytest.fixture(scope="session")
def _engines(engine):
    """They keep their compiled shaders, however often a worker goes from one to the other."""
    return {engine.target.variants: engine}


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def either_engine(request, _engines):
    """Each set of kernel variants in turn."""
    if request.param not in _engines:
        _engines[request.param] = _engine(request, request.param)
    return _engines[request.param]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server process that tests share."""
    with running_server(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client
