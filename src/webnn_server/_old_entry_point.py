"""Keeps `app.ray_serve:build`, the entry point in release 0.1's ray-serve.yaml, working.

The name `app` is the user's, so no file can be installed under it. Instead webnn_server.pth adds
an import finder, which comes here for `app` and `app.ray_serve` alone.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

_OLD, _NEW = "app.ray_serve", "webnn_server.app.service.ray_serve"


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == _OLD:
            vars(module)["build"] = import_module(_NEW).build


def _is_importing_entry_point() -> bool:
    """A finder is not told for which child a package is wanted, but importlib's frames have it."""
    frame: FrameType | None = sys._getframe()
    while frame:
        is_importlib = frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_imp"))
        if is_importlib and frame.f_locals.get("name") == _OLD:
            return True
        frame = frame.f_back
    return False


def find_spec(finder: Any, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    # A plain `import app` must fail as it would without us. An empty stand-in would stay in
    # sys.modules, and hide an `app` whose folder is added to sys.path later.
    if name != _OLD and not _is_importing_entry_point():
        return None
    # Finders that were added after ours, as an editable install's may be, still come first.
    for later in sys.meta_path[sys.meta_path.index(finder) + 1 :]:
        if hasattr(later, "find_spec") and (spec := later.find_spec(name, path)):
            return spec
    loader: Any = _Loader()
    return ModuleSpec(name, loader, is_package=name != _OLD)
