"""Compiled shaders. A driver keeps about 1.3 MB for each, so only so many stay."""

from collections.abc import Iterable

import wgpu
from cachetools import LRUCache

from webnn_server.shaders.kernel import Kernel


class Pipelines:
    """The cache of pipelines, by their WGSL. For the device thread only."""

    def __init__(self, device: wgpu.GPUDevice, most: int) -> None:
        self._device = device
        self._by_source: LRUCache[str, wgpu.GPUComputePipeline] = LRUCache(most)
        self._layouts: dict[tuple[int, int], wgpu.GPUBindGroupLayout] = {}
        self._prepared: dict[str, wgpu.GPUComputePipeline] = {}

    def __len__(self) -> int:
        return len(self._by_source)

    def missing(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        """List the kernels that have no pipeline. The others then count as just used."""
        return [kernel for kernel in kernels if self._by_source.get(kernel.source) is None]

    def layout(self, kernel: Kernel) -> wgpu.GPUBindGroupLayout:
        """Return the layout for so many bindings. It is shared, so groups outlive pipelines."""
        counts = writes, reads = len(kernel.writes), len(kernel.reads)
        if counts not in self._layouts:
            kinds = ["uniform", *["storage"] * writes, *["read-only-storage"] * reads]
            entries = [
                {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for slot, kind in enumerate(kinds)
            ]
            self._layouts[counts] = self._device.create_bind_group_layout(entries=entries)
        return self._layouts[counts]

    def _create(self, kernel: Kernel) -> wgpu.GPUComputePipeline:
        return self._device.create_compute_pipeline(
            layout=self._device.create_pipeline_layout(bind_group_layouts=[self.layout(kernel)]),
            compute={"module": self._device.create_shader_module(code=kernel.source)},
        )

    def prepare(self, kernel: Kernel) -> None:
        """Create a pipeline ahead of its `get`. Until then it counts as missing."""
        self._prepared = {kernel.source: self._create(kernel)}

    def get(self, kernel: Kernel) -> wgpu.GPUComputePipeline:
        if (pipeline := self._by_source.get(kernel.source)) is None:
            pipeline = self._prepared.pop(kernel.source, None) or self._create(kernel)
            self._by_source[kernel.source] = pipeline
        return pipeline
