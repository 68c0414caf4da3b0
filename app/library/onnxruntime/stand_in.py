"""Serves as the module `onnxruntime` where that is not installed.

It has what programs commonly use to open a session. `replace_onnxruntime` adds `InferenceSession`.
"""

from enum import IntEnum

PROVIDER = "WebNNExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Takes any attribute, and records free dimensions' sizes and configuration entries."""

    enable_cpu_mem_arena = enable_mem_pattern = True
    intra_op_num_threads = inter_op_num_threads = 0

    def __init__(self) -> None:
        self._by_name: dict[str, int] = {}
        self._by_denotation: dict[str, int] = {}
        self._entries: dict[str, str] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._by_name[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._by_denotation[denotation.lower()] = int(size)

    def size_of(self, name: str, denotation: str) -> int | None:
        """Return the size that was given for a dimension, if any."""
        return self._by_name.get(name, self._by_denotation.get(denotation.lower()))

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the SessionOptions have no entry {key!r}")
        return self._entries[key]


class RunOptions:
    """Takes any attribute. Only `terminate` has an effect."""

    terminate = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Do nothing: the entries tune ONNX Runtime's own memory and devices."""


def get_available_providers() -> list[str]:
    """List the providers that a session takes. Many programs insist on the second."""
    return [PROVIDER, "CPUExecutionProvider"]


def get_device() -> str:
    """Return "CPU", which tells a program to keep its arrays in host memory."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Do nothing: sessions write no log."""


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"webnn_server's stand-in for onnxruntime has no {name!r}; pip install onnxruntime"
    )
