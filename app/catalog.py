"""Stored graphs by id, loaded onto the device when first needed."""

import asyncio
from typing import Any

from app.graph.bundle import read_bundle, write_bundle
from app.graph.model import Graph
from app.runtime.engine import Engine
from app.runtime.program import Program
from app.store import DirectoryStore, content_id


def _describe(graph_id: str, graph: Graph) -> dict[str, Any]:
    return {
        "id": graph_id,
        "inputs": {name: descriptor.to_json() for name, descriptor in graph.inputs.items()},
        "outputs": {name: descriptor.to_json() for name, descriptor in graph.outputs.items()},
    }


class Catalog:
    def __init__(self, engine: Engine, store: DirectoryStore) -> None:
        self._engine = engine
        self._store = store
        self._programs: dict[str, Program] = {}
        self._changing = asyncio.Lock()

    def _read(self, graph_id: str) -> Graph:
        return read_bundle(self._store.get(graph_id), self._engine.target.max_tensor_bytes)

    async def add(self, graph: Graph) -> dict[str, Any]:
        """A graph is stored only once it has compiled."""
        graph_id = await asyncio.to_thread(lambda: content_id(write_bundle(graph)))
        async with self._changing:
            if graph_id not in self._programs:
                self._programs[graph_id] = await asyncio.to_thread(self._engine.load, graph)
            try:
                await asyncio.to_thread(self._store.put, graph_id, write_bundle(graph))
            except BaseException:
                self._unload(graph_id)
                raise
        return _describe(graph_id, graph)

    async def describe(self, graph_id: str) -> dict[str, Any]:
        return _describe(graph_id, await asyncio.to_thread(self._read, graph_id))

    async def describe_all(self) -> list[dict[str, Any]]:
        async with self._changing:
            return [await self.describe(graph_id) for graph_id in self._store.ids()]

    async def program(self, graph_id: str) -> Program:
        if graph_id not in self._programs:
            async with self._changing:
                if graph_id not in self._programs:
                    graph = await asyncio.to_thread(self._read, graph_id)
                    self._programs[graph_id] = await asyncio.to_thread(self._engine.load, graph)
        return self._programs[graph_id]

    def _unload(self, graph_id: str) -> None:
        if program := self._programs.pop(graph_id, None):
            self._engine.submit(program.destroy)

    async def delete(self, graph_id: str) -> None:
        async with self._changing:
            self._unload(graph_id)
            await asyncio.to_thread(self._store.delete, graph_id)
