"""The server as a Ray Serve application: `serve run ray-serve.yaml`."""

import logging
from typing import Any

import ray
from fastapi import FastAPI
from pydantic import NonNegativeInt, TypeAdapter, ValidationError
from ray import serve

from webnn_server.app.api.application import create_app
from webnn_server.app.errors import InvalidError, UnauthorizedError, shown
from webnn_server.app.runtime.adapters import assigned_gpu, list_adapters
from webnn_server.app.service.logs import configure_logging
from webnn_server.app.settings import Settings, read_settings

logger = logging.getLogger("webnn")


def _on_assigned_gpu(settings: Settings) -> Settings:
    """Return the settings with the adapter that Ray has assigned to this replica, if any.

    Ray assigns a GPU through CUDA_VISIBLE_DEVICES, which Vulkan does not read.
    """
    assigned = [str(gpu) for gpu in ray.get_gpu_ids()]
    if not assigned or settings.adapter:
        return settings
    if not assigned[0].isdigit():
        logger.warning("Ray's GPU %s has no number, so the first GPU is taken", assigned[0])
    number = int(assigned[0]) if assigned[0].isdigit() else 0
    return settings.model_copy(update={"adapter": assigned_gpu(list_adapters(), number)})


@serve.ingress()
class Replica:
    """One server process. Ray's proxy passes it requests."""

    def __init__(self, settings: Settings, expects_software: bool) -> None:
        self._settings, self._expects_software = settings, expects_software

    def __serve_build_asgi_app__(self) -> FastAPI:
        configure_logging(self._settings)
        app = create_app(_on_assigned_gpu(self._settings))
        adapter = app.state.services.engine.device.adapter
        if adapter.is_software and not self._expects_software:
            logger.warning(
                "This replica has no GPU, so it computes on the much slower software driver: %s. "
                "To wait for N GPUs, put `gpus: N` under `args`; `gpus: 0` accepts software.",
                adapter,
            )
        return app


def _count_gpus(asked: object) -> int:
    """Return the number of GPUs to reserve: those asked for, or else all that Ray has now."""
    if asked is None:
        return int(ray.cluster_resources().get("GPU", 0))
    try:
        return TypeAdapter[int](NonNegativeInt).validate_python(asked)
    except ValidationError:
        raise InvalidError(f"gpus is {shown(asked)}; it should be 0 or a number of GPUs") from None


def build(arguments: dict[str, Any]) -> serve.Application:
    """Create the application, with one replica for each GPU, or one replica if there is none.

    `arguments` are `gpus` and settings. Settings win over WEBNN_* variables, and are read once,
    for all replicas.
    """
    # Ray's proxy holds the port. Unless we are told its address, assume that anyone can reach it.
    flags = {"host": "0.0.0.0", **arguments}
    asked = flags.pop("gpus", None)
    settings, gpus = read_settings(**flags), _count_gpus(asked)
    if settings.lacks_token:
        raise UnauthorizedError(f"{settings.host} is not loopback: set WEBNN_TOKEN, or no_auth")
    deployment = serve.deployment(
        name="replica",
        num_replicas=gpus or 1,
        ray_actor_options={"num_gpus": min(gpus, 1)},
        # An open socket counts as a request. Past its own limits a replica answers 503, so Ray
        # must let more than those through, or it would queue them without bound.
        max_ongoing_requests=2 * (settings.max_queue + settings.max_contexts),
        graceful_shutdown_timeout_s=settings.drain_seconds,
    )
    expects_software = asked is not None and not gpus
    application: serve.Application = deployment(Replica).bind(settings, expects_software)
    return application
