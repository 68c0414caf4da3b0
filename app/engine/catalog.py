"""Stored graphs by id or name, loaded onto the device when needed."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.plans import Plans
from webnn_server.app.engine.callers import CALLER, require_caller
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.descriptions import Descriptions
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import (
    BusyError,
    ForbiddenError,
    NotFoundError,
    ServiceError,
    StoreUnavailableError,
)
from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.runtime.program import Program
from webnn_server.app.store import Store, content_id, unknown_graph
from webnn_server.app.store.base import StillNamedError
from webnn_server.app.store.files import Content
from webnn_server.app.store.names import NAME, unknown_name
from webnn_server.ops.sizes import Sizes

T = TypeVar("T")
# Another replica may delete a graph. Asking the store on every compute would double a small one.
TRUST_SECONDS = 1
_UPLOAD_ATTEMPTS = 4
# Raises `GoneError` if the client has disconnected. It is awaited before the store is changed.
RequireClient = Callable[[], Awaitable[None]]


async def _no_client() -> None:
    """Stand in for `RequireClient` where the server itself asks for the change."""


def _named_graph_forbidden(verb: str) -> ForbiddenError:
    return ForbiddenError(f"a page from another origin may not {verb} a named graph")


@dataclass
class _Compiled:
    plans: Plans
    seen_in_store: float = field(default_factory=monotonic)


class Catalog:
    """The store is the truth. Plans here and programs in the engine are caches of it."""

    def __init__(self, engine: Engine, store: Store) -> None:
        self.store = store
        self._engine = engine
        self._descriptions = Descriptions(store)
        self._compiled: OrderedDict[str, _Compiled] = OrderedDict()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._last_resolved: dict[str, str] = {}

    async def add(
        self, graph: Graph, names: Sequence[str] = (), require_client: RequireClient = _no_client
    ) -> dict[str, Any]:
        """A graph is stored only once it has compiled, unless that must wait for a call's sizes."""
        self._engine.check_length(graph)
        graph_id = await asyncio.to_thread(lambda: content_id(write_bundle(graph)))
        async with self._lock(graph_id):
            known = self._compiled.get(graph_id)
            plans = known.plans if known else await asyncio.to_thread(Plans, graph)
            plan = None if graph.is_open else await self._compile(plans, graph, {})
            await require_client()
            await asyncio.to_thread(self.store.put, graph_id, write_bundle(graph))
            self._remember(graph_id, plans)
            if plan:
                with suppress(BusyError):  # it is stored, and loads when there is room
                    await self._load(graph_id, graph, plan, lambda program: None)
            await self._name_upload(graph_id, graph, names, require_client)
            return await asyncio.to_thread(self._descriptions.of_upload, graph_id, graph, names)

    async def _name_upload(
        self, graph_id: str, graph: Graph, names: Sequence[str], require_client: RequireClient
    ) -> None:
        """Point the names at an uploaded graph, and store it again if another server deletes it."""
        if not names:
            return
        for _ in range(_UPLOAD_ATTEMPTS):
            await require_client()
            try:
                for name in names:
                    await asyncio.to_thread(self.store.set_name, name, graph_id)
                return
            except NotFoundError:
                await asyncio.to_thread(self.store.put, graph_id, write_bundle(graph))
        raise BusyError("another server keeps deleting this graph while it is uploaded")

    async def resolve(self, id_or_name: str) -> str:
        """The store is asked each time, so that no replica lags behind a change."""
        if not NAME.fullmatch(name := id_or_name):
            return id_or_name
        try:
            graph_id = await asyncio.to_thread(self.store.names.get, name)
        except StoreUnavailableError:
            if name not in self._last_resolved:
                raise
            return self._last_resolved[name]  # what is loaded outlasts an outage
        if not graph_id:
            self._last_resolved.pop(name, None)
            raise unknown_name(name)
        self._last_resolved[name] = graph_id
        return graph_id

    async def names(self) -> dict[str, str]:
        return await asyncio.to_thread(self.store.live_names)

    async def set_name(
        self, name: str, graph_id: str, require_client: RequireClient = _no_client
    ) -> dict[str, Any]:
        async with self._lock(graph_id):
            description = await self.describe(graph_id)  # so an unreadable graph gets no name
            await require_client()
            await asyncio.to_thread(self.store.set_name, name, graph_id)
        self._last_resolved[name] = graph_id
        return description | {"names": sorted({name, *description["names"]})}

    async def remove_name(self, name: str) -> None:
        await asyncio.to_thread(self.store.names.remove, name)
        self._last_resolved.pop(name, None)

    async def describe(self, graph_id: str) -> dict[str, Any]:
        return await asyncio.to_thread(self._descriptions.of, graph_id)

    async def describe_all(self) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._descriptions.of_all)

    async def usage(self) -> dict[str, dict[str, int]]:
        entries = await asyncio.to_thread(self.store.entries)
        loaded = await self._engine.run(self._engine.residency.bytes_by_graph)
        return {
            graph_id: {"bundleBytes": entry.size, "deviceBytes": loaded.get(graph_id, 0)}
            for graph_id, entry in entries.items()
        }

    async def plans(self, graph_id: str) -> Plans:
        if graph_id not in self._compiled:
            async with self._lock(graph_id):
                if graph_id not in self._compiled:
                    return await self._open(graph_id)
        compiled = self._compiled[graph_id]
        self._compiled.move_to_end(graph_id)
        if monotonic() - compiled.seen_in_store > TRUST_SECONDS:
            with suppress(StoreUnavailableError):  # what is loaded outlasts an outage
                if not await asyncio.to_thread(self.store.__contains__, graph_id):
                    await self._forget(graph_id)
                    raise unknown_graph(graph_id)
            compiled.seen_in_store = monotonic()
        return compiled.plans

    async def plan(self, graph_id: str, plans: Plans, sizes: Sizes) -> Plan:
        """A new one is loaded too, while the weights are at hand."""
        engine = self._engine
        if plan := engine.find_plan(plans, sizes):
            return plan
        # Wrong sizes are refused before the store is read.
        most = engine.max_tensor_bytes
        await asyncio.to_thread(with_sizes, plans.outline, sizes, most, require_caller)
        async with self._lock(graph_id):
            if plan := engine.find_plan(plans, sizes):
                return plan
            graph = await self._read(graph_id)
            plan = await self._compile(plans, graph, sizes)
            self._remember(graph_id, plans)
            return await self._load(graph_id, graph, plan, lambda program: plan)

    async def call(
        self,
        graph_id: str,
        plans: Plans,
        call: Computation,
        admit: Callable[[Plan], None] = lambda plan: None,
    ) -> None:
        """`admit` may refuse the plan that gives the outputs."""
        with call:
            while not call.is_done:
                plan = await self.plan(graph_id, plans, call.sizes)
                if not plan.cut:
                    admit(plan)
                await self.run(graph_id, plan, partial(call.advance, plan))

    async def run(self, graph_id: str, plan: Plan, action: Callable[[Program], T]) -> T:
        """Do `action` on the device thread, loading the graph again if it has had to give way."""
        require_caller()
        residency = self._engine.residency
        await self._compile_shaders(plan)

        def if_loaded() -> list[T]:
            program = residency.get(graph_id, plan)
            return [action(program)] if program else []

        while not (results := await self._engine.run(if_loaded)):
            async with self._lock(graph_id):
                if not residency.has(graph_id, plan):
                    graph = await self._read(graph_id)
                    return await self._load(graph_id, graph, plan, action)
        return results[0]

    async def bundle(self, graph_id: str, *, is_guest: bool = False) -> Content:
        if is_guest:
            await self.refuse_if_named(graph_id, "download")
        return await asyncio.to_thread(self.store.get, graph_id)

    async def delete(
        self, graph_id: str, mentioned: Collection[str] = (), *, is_guest: bool = False
    ) -> None:
        """Delete a graph, unless it has a name that is not in `mentioned`."""
        async with self._lock(graph_id):
            try:
                await asyncio.to_thread(self.store.delete, graph_id, () if is_guest else mentioned)
            except StillNamedError:
                if is_guest:  # who must not learn the names
                    raise _named_graph_forbidden("delete") from None
                raise
            await self._forget(graph_id)

    async def refuse_if_named(self, graph_id: str, verb: str) -> None:
        """A name can be guessed, and leads to the id."""
        if await asyncio.to_thread(self.store.names.of, graph_id):
            raise _named_graph_forbidden(verb)

    def _lock(self, graph_id: str) -> asyncio.Lock:
        """One for each graph, so that it compiles once and holds up no other."""
        return self._locks.setdefault(graph_id, asyncio.Lock())

    async def _read(self, graph_id: str) -> Graph:
        most = self._engine.max_tensor_bytes
        return await asyncio.to_thread(
            lambda: read_bundle(self.store.get(graph_id), most, require_caller)
        )

    async def _open(self, graph_id: str) -> Plans:
        graph = await self._read(graph_id)
        plans = await asyncio.to_thread(Plans, graph)
        plan = None if graph.is_open else await self._compile(plans, graph, {})
        self._remember(graph_id, plans)
        return await self._load(graph_id, graph, plan, lambda program: plans) if plan else plans

    async def _compile(self, plans: Plans, graph: Graph, sizes: Sizes) -> Plan:
        if plan := plans.find(sizes):
            await self._compile_shaders(plan)
        return plan or await asyncio.to_thread(self._engine.add_plan, plans, graph, sizes)

    async def _compile_shaders(self, plan: Plan) -> None:
        if not self._engine.has_shaders(plan):
            await asyncio.to_thread(self._engine.compile_shaders, plan)

    def _remember(self, graph_id: str, plans: Plans) -> Plans:
        self._compiled[graph_id] = _Compiled(plans)
        self._compiled.move_to_end(graph_id)
        may_cache = self._engine.limits.may_cache
        while not may_cache([each.plans.host_bytes for each in self._compiled.values()]):
            self._compiled.popitem(last=False)
        return plans

    async def _load(
        self, graph_id: str, graph: Graph, plan: Plan, action: Callable[[Program], T]
    ) -> T:
        """Loading and acting are one job, so that nothing can evict the program in between."""
        caller, residency = CALLER.get(), self._engine.residency
        caller.require_present()

        def load(program: Program) -> None:
            program.load(plan, graph.constants, caller.client)

        return await self._engine.run(lambda: action(residency.get_or_load(graph_id, plan, load)))

    async def _forget(self, graph_id: str) -> None:
        self._compiled.pop(graph_id, None)
        with suppress(ServiceError):  # the program would be evicted in its turn anyway
            await self._engine.run(lambda: self._engine.residency.discard(graph_id))
