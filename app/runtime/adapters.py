"""Choosing an adapter. wgpu's own choice falls back to OpenGL without a word."""

import os
from dataclasses import dataclass
from typing import Any

import wgpu

from webnn_server.app.errors import NoAdapterError

_PREFERENCE = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
INSTALL_HINT = (
    "Install your GPU's Vulkan driver, or Mesa's software driver: "
    "`sudo apt-get install mesa-vulkan-drivers` (Fedora: `sudo dnf install mesa-vulkan-drivers`)."
)


@dataclass(frozen=True)
class Adapter:
    name: str
    driver: str
    kind: str
    backend: str
    handle: wgpu.GPUAdapter

    @property
    def is_software(self) -> bool:
        return self.kind == "CPU"

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "driver": self.driver,
            "type": self.kind,
            "backend": self.backend,
        }

    def __str__(self) -> str:
        return f"{self.name}, {self.driver} ({self.kind}, {self.backend})"


def list_adapters() -> list[Adapter]:
    """The best first."""
    # Without this variable, Mesa prints an alarming but harmless error on a headless machine.
    os.environ.setdefault("XDG_RUNTIME_DIR", "/")
    adapters = [
        Adapter(
            a.info.device, a.info.description, a.info["adapter_type"], a.info["backend_type"], a
        )
        for a in wgpu.gpu.enumerate_adapters_sync()
    ]
    ranks = {kind: rank for rank, kind in enumerate(_PREFERENCE)}
    return sorted(adapters, key=lambda a: (a.backend == "OpenGL", ranks.get(a.kind, len(ranks))))


def choose_adapter(adapters: list[Adapter], wanted: str | None = None) -> Adapter:
    """`wanted` is any part of an adapter's description, or "#0" for the first in the list.

    OpenGL must be asked for by that name or by its number.
    """
    text = (wanted or "").lower()
    for number, adapter in enumerate(adapters):
        if text == f"#{number}":
            return adapter
        if text in str(adapter).lower() and (adapter.backend != "OpenGL" or "opengl" in text):
            return adapter
    found = "; ".join(map(str, adapters)) or "none"
    if wanted:
        raise NoAdapterError(f"No adapter matches {wanted!r}. Found: {found}. {INSTALL_HINT}")
    raise NoAdapterError(f"No Vulkan, Metal or Direct3D adapter. Found: {found}. {INSTALL_HINT}")
