"""Finding a package's routes or commands, so that adding one takes one file."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any


def exported(package: ModuleType, name: str) -> list[Any]:
    """The attribute `name` of each module in the package that has one."""
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    modules = [import_module(module.name) for module in found]
    return [getattr(module, name) for module in modules if hasattr(module, name)]
