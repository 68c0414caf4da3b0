"""ONNX Runtime's WebGPU and CPU providers."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime
import onnxruntime_ep_webgpu

from benchmarks.contenders import Arrays, Compute, Job

WEBGPU = onnxruntime_ep_webgpu.get_ep_name()
_QUIET = 3


def options(dimensions: Mapping[str, int] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _QUIET
    # Spinning threads would take the cores from whichever engine runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for name, size in (dimensions or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    return options


def compute_with(session: Any) -> Compute:
    names = [output.name for output in session.get_outputs()]

    def compute(feeds: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, feeds), strict=True))

    return compute


@cache
def webgpu_sessions() -> Callable[[Path, Any], Any]:
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    onnxruntime.set_default_logger_severity(_QUIET)
    onnxruntime.register_execution_provider_library(
        WEBGPU, onnxruntime_ep_webgpu.get_library_path()
    )
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == WEBGPU]
    sessions: list[Any] = []  # the device lives as long as one of these

    def open_session(model: Path, options: Any) -> Any:
        options.add_provider_for_devices(devices[:1], {})
        del sessions[1:]
        sessions.append(onnxruntime.InferenceSession(model, options))
        return sessions[-1]

    return open_session


def webgpu() -> Callable[[Job], Compute]:
    open_session = webgpu_sessions()
    return lambda job: compute_with(open_session(job.onnx, options(job.dimensions)))


def cpu_session(model: Path, options: Any) -> Any:
    # It is the reference too, so a product with a 4-bit weight must not round its activations.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def cpu() -> Callable[[Job], Compute]:
    return lambda job: compute_with(cpu_session(job.onnx, options(job.dimensions)))


def nodes_off_webgpu(job: Job) -> Counter[str]:
    """The operators that the provider's own profile shows running elsewhere."""
    with tempfile.TemporaryDirectory() as folder:
        profiled = options(job.dimensions)
        profiled.enable_profiling, profiled.profile_file_prefix = True, f"{folder}/profile"
        session = webgpu_sessions()(job.onnx, profiled)
        session.run(None, job.feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    if not any(node["provider"] == WEBGPU for node in nodes):
        raise RuntimeError(f"ONNX Runtime ran no node of {job.onnx.name} on WebGPU")
    return Counter(node["op_name"] for node in nodes if node["provider"] != WEBGPU)
