"""Puts our `InferenceSession` in the place of ONNX Runtime's."""

import multiprocessing
import sys
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

from webnn_server.app.library.onnxruntime import stand_in
from webnn_server.app.library.onnxruntime.session import InferenceSession, unsupported


def replace_onnxruntime(url: str | None = None, token: str | None = None) -> None:
    """Make every `onnxruntime.InferenceSession` run on the server at `url`, or in this process.

    It also reaches the modules, subclasses and sessions that exist already, and the workers that
    `multiprocessing` starts later. Another call changes the place for later sessions.
    """
    InferenceSession._default_url, InferenceSession._default_token = url, token
    try:
        module: Any = import_module("onnxruntime")
    except ImportError:
        module = sys.modules["onnxruntime"] = stand_in
    original = vars(module).get("InferenceSession", InferenceSession)
    module.InferenceSession = InferenceSession
    if original is not InferenceSession:
        _take_over(original)
        _disable_binding(module.IOBinding)
    # A new process gets a copy of this dict, which is unpickled before its work starts.
    process: Any = multiprocessing.current_process()
    process._config["webnn_server"] = _Inherited(url, token)


def _take_over(original: type) -> None:
    """Make ONNX Runtime's class an empty subclass of ours, and rebind the modules' names for it."""
    original.__bases__ = (InferenceSession,)
    for name in list(vars(original)):
        if name == "__init__" or not name.startswith("__"):
            delattr(original, name)
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            names.update(
                {name: InferenceSession for name, x in list(names.items()) if x is original}
            )


def _disable_binding(binding: type) -> None:
    """Make every use of an `IOBinding` raise. Optimum creates one even where it never uses it."""
    for name in list(vars(binding)):
        if not name.startswith("_"):
            setattr(binding, name, unsupported("IO binding"))
    binding.__init__ = lambda self, session: None  # type: ignore[misc]


@dataclass(frozen=True)
class _Inherited:
    """Calls `replace_onnxruntime` in the process that unpickles it."""

    url: str | None
    token: str | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        replace_onnxruntime(self.url, self.token)
