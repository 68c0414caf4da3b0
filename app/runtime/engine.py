"""The device thread. All calls of wgpu are queued here, so the event loop never blocks."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from app.compiler.compile import compile_graph
from app.compiler.plan import Plan
from app.graph.model import Graph
from app.graph.tensors import Tensor
from app.runtime.adapters import choose_adapter, list_adapters
from app.runtime.device import Device
from app.runtime.program import Program
from shaders.target import Variants

T = TypeVar("T")
logger = logging.getLogger("webnn")


class Engine:
    def __init__(self, adapter: str | None = None, variants: Variants | None = None) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="device")
        self.device = self.submit(
            lambda: Device(choose_adapter(list_adapters(), adapter), variants)
        ).result()
        self.target = self.device.target
        logger.info("Adapter: %s, with the %s kernels", self.device.adapter, self.target.variants)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Jobs run one at a time, in the order submitted."""
        return self._thread.submit(job)

    async def run(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.submit(job))

    def plan(self, graph: Graph) -> Plan:
        """Slow for a large graph, and it needs no device: call it from a worker thread."""
        return compile_graph(graph, self.target)

    def load(self, graph: Graph) -> Program:
        """Compile a graph for repeated use. It blocks, so call it from a worker thread."""
        plan = self.plan(graph)

        def job() -> Program:
            program = Program(self.device, plan, graph.constants)
            program.warm()
            return program

        return self.submit(job).result()

    def compute_once(self, graph: Graph, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Compile, compute and free. It blocks, so call it from a worker thread."""
        plan = self.plan(graph)

        def job() -> dict[str, Tensor]:
            program = Program(self.device, plan, graph.constants)
            try:
                return program.compute(feeds)
            finally:
                program.destroy()

        return self.submit(job).result()

    def close(self) -> None:
        self._thread.shutdown()
