"""The three ways to get a graph into a context: `build`, `load` and `import`.

Each is part of a job on the device thread, and gives its slow half to a worker thread.
"""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from webnn_server.app.context import frames
from webnn_server.app.context.constants import Blob, Constant
from webnn_server.app.context.frames import ProtocolError
from webnn_server.app.context.handles import ContextGraph, Handles
from webnn_server.app.context.host import ContextHost
from webnn_server.app.engine.accounts import Cost
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.descriptions import described, described_ports
from webnn_server.app.engine.imports import Importer, ImportKey, Report
from webnn_server.app.engine.model import Model, StoredModel
from webnn_server.app.errors import MissingExtraError, NotFoundError, ServiceError
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import open_bundle
from webnn_server.app.graph.check import check_counts, check_graph
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.safetensors import RawTensor
from webnn_server.app.importer.choices import Choices
from webnn_server.app.runtime.slices import Slices

Unchecked = tuple[Any, Mapping[str, RawTensor]]  # a graph's JSON and its constants


class GraphLoader:
    """Each method holds a graph under the request's handle, and returns the reply's members."""

    def __init__(self, host: ContextHost, handles: Handles) -> None:
        self._host, self._engine, self._handles = host, host.engine, handles
        self._caller = CALLER.get()
        self._off_device = host.engine.scheduler.off_device

    def build(self, request: frames.Build, text: memoryview) -> Slices[dict[str, Any]]:
        constants = {
            name: self._handles.get_as(Constant, handle, is_fatal=False)
            for name, handle in request.constants.items()
        }
        attached: dict[str, RawTensor] = {}

        def seal() -> bytes:
            """Freeze the constants, and return a digest of the whole graph."""
            for name, constant in constants.items():
                blob = constant.seal(self._caller.owner, self._host.constants)
                attached[name] = RawTensor.of(constant.descriptor, blob.data, blob.digest)
            listed = [(name, x.dtype, x.shape, x.digest) for name, x in attached.items()]
            return hashlib.sha256(text).digest() + hashlib.sha256(ascii(listed).encode()).digest()

        def read() -> Unchecked:
            return strict_json.loads(bytes(text), self._engine.limits), attached

        digest = yield from self._off_device(seal)
        model = yield from self._private_model(digest, read, [x.blob for x in constants.values()])
        yield from self._hold(request.graph, ContextGraph(model))
        # The client has worked out the plain shapes itself.
        return {"outputs": described(model.graph.outputs)} if model.has_computed_shapes else {}

    def load(self, request: frames.Load) -> Slices[dict[str, Any]]:
        if not (catalog := self._host.catalog):
            raise NotFoundError("only a server has names and ids")
        stored = yield from self._off_device(lambda: catalog.open(catalog.resolve(request.stored)))
        name = catalog.name_of(request.stored)
        self._caller.model = name or stored.id
        model: Model = stored
        if any(x.counted_axis is not None for x in stored.graph.outputs.values()):
            # A context's tensor has no padding, so such an output needs plans of another kind.
            read = partial(open_bundle, stored.bundle)
            model = yield from self._private_model(stored.id, read, ())
        yield from self._hold(request.graph, ContextGraph(model, name))
        return described_ports(model.graph)

    def import_model(
        self, request: frames.Import, findings: dict[str, Any]
    ) -> Slices[dict[str, Any]]:
        """`findings` gets what the importer found, which a refusal reports too."""
        if not (importer := self._host.importer):
            raise MissingExtraError("only a server imports through a context")
        report, bundle = yield from self._off_device(partial(self._import, importer, request))
        findings |= report.findings
        report.require_success()
        assert bundle
        read = partial(open_bundle, bundle.data)
        model = yield from self._private_model(report.graph_id, read, [bundle])
        yield from self._hold(request.graph, ContextGraph(model))
        return described_ports(model.graph)

    def _import(self, importer: Importer, request: frames.Import) -> tuple[Report, Blob | None]:
        owner, cache, limits = self._caller.owner, self._host.constants, self._engine.limits
        named = [request.model, *request.data.values()]
        if len({type(file) for file in named}) > 1:
            raise ProtocolError("an import names some files by handle, and some by digest")
        choices = Choices.read(request.dim, request.set, request.result)
        choices = replace(
            choices, ranks=request.rank, float64_as_float32=request.float64_as_float32
        )
        limits.require("max_operators", len(request.data), "the import has {} data files")
        handles = [file for file in named if isinstance(file, int)]
        files = [self._handles.get_as(Constant, handle, is_fatal=False) for handle in handles]
        size = sum(len(file.blob.data) for file in files)
        limits.require("max_body_bytes", size, "the model's files have {} bytes")
        digests = [file.blob.freeze().hex() for file in files] or [str(x).lower() for x in named]
        key = ImportKey.of_upload(owner, digests, list(request.data), choices)

        report = importer.cached(key)
        bundle = cache.find(owner, bytes.fromhex(report.graph_id)) if report else None
        if not (report and (bundle or report.needs_choices)):
            if not files:
                raise NotFoundError("this client has not had the model imported; send its files")
            model, *data = (file.blob.data for file in files)
            with importer.spooled(model, dict(zip(request.data, data, strict=True))) as upload:
                report, mapped = importer.run(key, upload, choices)
            limits.require("max_host_bytes", len(mapped), "this needs {} bytes of host memory")
            # A copy, since a mapping would hold a file descriptor for as long as it is cached.
            with self._host.ledger.hold(Cost(host_bytes=len(mapped))):
                digest = bytes.fromhex(report.graph_id)
                bundle = cache.add(owner, Blob(memoryview(mapped[:]), digest)) if mapped else None
        if report.needs_choices:
            for file in files:  # the client will be back, with its choices
                file.seal(owner, cache)
        return report, bundle

    def _private_model(
        self, digest: Hashable, read: Callable[[], Unchecked], sources: Sequence[Blob]
    ) -> Slices[Model]:
        """Return the model that one of this owner's contexts holds already, or check a new one."""
        key, models = (self._caller.owner, digest), self._host.private_models
        if not ((model := models.get(key)) and model.holders and model.graph.nodes):
            graph = yield from self._off_device(lambda: self._check(*read()))
            if not ((model := models.get(key)) and model.holders):
                model = models[key] = self._engine.new_model(graph)
            # A model that had dropped its constants needs them again, for the plans of batches.
            model.plans.graph, model.sources = graph, sources
        return model

    def _check(self, document: Any, attached: Mapping[str, RawTensor]) -> Graph:
        planner, most = self._engine.planner, self._host.max_tensor_bytes
        check_counts(document, self._engine.limits)
        with planner.slot():
            return check_graph(
                document, attached, most, counts_outputs=True, check_wanted=planner.checkpoint
            )

    def _hold(self, handle: int, graph: ContextGraph) -> Slices[None]:
        """Hold a graph. One with fixed sizes is compiled and loaded now, or else refused."""
        model, graph.awaits_recording = graph.model, self._host.recorder is not None
        self._handles.add_graph(handle, graph)
        if model.graph.is_open:
            return
        try:
            admit = partial(self._handles.admit_plan, graph)
            yield from self._engine.runner.prepare(model, {}, admit)
        except ServiceError:
            self._handles.destroy(handle)
            raise
        if not (isinstance(model, StoredModel) or len(model.holders) > 1 or self._host.recorder):
            model.drop_constants()
