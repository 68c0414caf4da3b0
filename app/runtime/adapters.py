"""Choosing an adapter. wgpu's own choice falls back to OpenGL without a word."""

import os
import sys
import tempfile
from dataclasses import dataclass
from typing import Any

import wgpu

from webnn_server.app.errors import NoAdapterError

_PREFERENCE = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_PCI_VENDORS = {0x1002: "AMD", 0x106B: "Apple", 0x10DE: "NVIDIA", 0x8086: "Intel"}
# Metal's 31 slots also hold our parameters, and wgpu's table of the buffers' sizes.
_METAL_STORAGE_BUFFERS = 29
_MOST_STORAGE_BUFFERS = 64
INSTALL_HINT = (
    "Install your GPU's Vulkan driver, or Mesa's software driver: "
    "`sudo apt-get install mesa-vulkan-drivers` (Fedora: `sudo dnf install mesa-vulkan-drivers`)."
    if sys.platform == "linux"
    else "macOS needs a GPU with Metal, and Windows one with Direct3D 12 or Vulkan."
)


@dataclass(frozen=True)
class Adapter:
    name: str
    driver: str
    kind: str
    backend: str
    handle: wgpu.GPUAdapter
    vendor: str = ""  # which a name such as "Tesla T4" leaves out

    @classmethod
    def of(cls, handle: wgpu.GPUAdapter) -> "Adapter":
        info = handle.info
        # On Vulkan, what wgpu calls the vendor is the driver's name.
        vendor = dict.fromkeys([_PCI_VENDORS.get(info["vendor_id"], ""), info["vendor"]])
        facts = (info[key] for key in ("device", "description", "adapter_type", "backend_type"))
        name, driver, kind, backend = facts
        return cls(name, driver, kind, backend, handle, " ".join(vendor).strip())

    @property
    def is_software(self) -> bool:
        return self.kind == "CPU"

    @property
    def uses_host_memory(self) -> bool:
        return self.kind != "DiscreteGPU"

    @property
    def max_bindings(self) -> int:
        """The most storage buffers that one kernel may bind."""
        most = _METAL_STORAGE_BUFFERS if self.backend == "Metal" else _MOST_STORAGE_BUFFERS
        return min(int(self.handle.limits["max-storage-buffers-per-shader-stage"]), most)

    def matches(self, text: str) -> bool:
        is_named = text in f"{self} {self.vendor}".lower()
        return is_named and (self.backend != "OpenGL" or "opengl" in text)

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
    """List the machine's adapters, the best first."""
    # Without this variable, Mesa prints an alarming but harmless error on a headless machine.
    # conda-forge's build also keeps device memory in a file there, and crashes if it cannot.
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    adapters = map(Adapter.of, wgpu.gpu.enumerate_adapters_sync())
    ranks = {kind: rank for rank, kind in enumerate(_PREFERENCE)}
    return sorted(adapters, key=lambda a: (a.backend == "OpenGL", ranks.get(a.kind, len(ranks))))


def assigned_gpu(adapters: list[Adapter], number: int) -> str:
    """Return the `--adapter` that selects a GPU by its number in CUDA or its like.

    Such an interface counts one maker's GPUs, each once. Our list may have one for each back end.
    """
    gpus = [each for each in adapters if not each.is_software and each.backend != "OpenGL"]
    gpus = [each for each in gpus if each.matches("nvidia")] or gpus
    gpus = [each for each in gpus if each.backend == gpus[0].backend]
    if number >= len(gpus):
        found = "; ".join(map(str, adapters)) or "none"
        raise NoAdapterError(f"GPU {number} was assigned, but has no driver here. Found: {found}.")
    return f"#{next(at for at, each in enumerate(adapters) if each is gpus[number])}"


def choose_adapter(adapters: list[Adapter], wanted: str | None = None) -> Adapter:
    """Pick the first adapter that `wanted` names: part of its description or vendor, or "#0".

    OpenGL must be asked for by that name or by its number.
    """
    text = (wanted or "").lower()
    for number, adapter in enumerate(adapters):
        if text == f"#{number}" or adapter.matches(text):
            return adapter
    found = "; ".join(map(str, adapters)) or "none"
    if wanted:
        raise NoAdapterError(f"No adapter matches {wanted!r}. Found: {found}. {INSTALL_HINT}")
    raise NoAdapterError(f"No Vulkan, Metal or Direct3D adapter. Found: {found}. {INSTALL_HINT}")
