"""What the Ray application reserves and logs, with a stand-in for Ray. check_ray.py has Ray."""

import importlib
import sys
from unittest.mock import MagicMock

import pytest

from webnn_server.app.errors import InvalidError, NoAdapterError

MODULE = "webnn_server.app.service.ray_serve"


@pytest.fixture
def ray(monkeypatch):
    ray = MagicMock()
    ray.serve.ingress.return_value = lambda replica: replica
    ray.cluster_resources.return_value, ray.get_gpu_ids.return_value = {"CPU": 2.0}, []
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(importlib.import_module(MODULE), "configure_logging", lambda _: None)
    yield ray
    del sys.modules[MODULE]


def build(**arguments):
    sys.modules[MODULE].build({"host": "127.0.0.1", **arguments})


def start_replica(ray):
    bound = ray.serve.deployment.return_value.return_value.bind.call_args.args
    return sys.modules[MODULE].Replica(*bound).__serve_build_asgi_app__()


@pytest.mark.parametrize(
    ("present", "asked", "replicas", "gpus_each"),
    [(0, None, 1, 0), (3, None, 3, 1), (0, 2, 2, 1), (3, "1", 1, 1), (3, 0, 1, 0)],
)
def test_the_gpus_asked_for_are_reserved_whatever_the_cluster_has(
    ray, present, asked, replicas, gpus_each
):
    ray.cluster_resources.return_value = {"GPU": float(present)} if present else {}
    build(gpus=asked)
    options = ray.serve.deployment.call_args.kwargs
    assert options["num_replicas"] == replicas
    assert options["ray_actor_options"] == {"num_gpus": gpus_each}


@pytest.mark.parametrize("asked", [-1, 0.5, "all"])
def test_a_wrong_number_of_gpus(ray, asked):
    with pytest.raises(InvalidError, match="should be 0 or a number of GPUs"):
        build(gpus=asked)


@pytest.mark.parametrize("asked", [None, 0])
def test_software_is_a_warning_unless_it_was_asked_for(ray, asked, engine, tmp_path, caplog):
    build(gpus=asked, store=str(tmp_path))
    start_replica(ray)
    is_unexpected = engine.device.adapter.is_software and asked is None
    assert ("This replica has no GPU" in caplog.text) == is_unexpected


def test_a_replica_whose_gpu_has_no_driver_does_not_start(ray, tmp_path):
    build(gpus=1, store=str(tmp_path))
    ray.get_gpu_ids.return_value = [99]
    with pytest.raises(NoAdapterError, match="GPU 99 was assigned"):
        start_replica(ray)
