"""A checked graph, with all that has been compiled and loaded for it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from weakref import WeakKeyDictionary

from webnn_server.app.compiler.plans import Plans
from webnn_server.app.compiler.sharing import WEIGHTED
from webnn_server.app.engine.callers import Caller
from webnn_server.app.engine.scheduler import JobLock
from webnn_server.app.graph import safetensors
from webnn_server.app.graph.model import Graph, Loop
from webnn_server.app.runtime.program import Program
from webnn_server.app.runtime.slices import SubmitSlicer
from webnn_server.app.store.files import Content


@dataclass
class Batching:
    """What a model needs for batches: helper models for each call's own part and for the rest."""

    member: "Model"
    slicer: SubmitSlicer
    shared: "dict[bytes, Model | None]" = field(default_factory=dict)  # None if it cannot run
    lanes: WeakKeyDictionary[Caller, int] = field(default_factory=WeakKeyDictionary)
    is_preparing: bool = False
    retry_at: float = 0


class Model:
    """One graph, its plans and its program, shared by all who may use it.

    It stays on the device while it has `holders`: the catalog, contexts and running calls. A call
    loads whatever is missing, so a model that nothing holds can still be called.
    """

    def __init__(self, graph: Graph, program: Program, owner: Hashable) -> None:
        self.plans, self.program = Plans(graph), program
        self.owner = owner  # of its packed weights; see `Caller.owner`
        self.operators = len(graph.nodes)
        self.has_computed_shapes = graph.is_open or any(node.twin for node in graph.nodes)
        self.holders: set[Hashable] = set()
        self.planning, self.loading = JobLock(), JobLock()  # so that each is done only once
        self.sources: Sequence[object] = ()  # kept alive for as long as its constants are
        self.weight_count = sum(x.descriptor.size for x in graph.constants.values())
        self.batching: Batching | None = None  # once two calls have waited together
        self.bodies: dict[Loop, Model] = {}  # of the loops that have run
        self._has_weighted = any(isinstance(node.operator, WEIGHTED) for node in graph.nodes)

    @property
    def may_batch(self) -> bool:
        return self._has_weighted and bool(self.graph.nodes) and not self.graph.loops

    @property
    def helpers(self) -> "list[Model]":
        if batching := self.batching:
            return [batching.member, *filter(None, list(batching.shared.values()))]
        return [each for body in list(self.bodies.values()) for each in (body, *body.helpers)]

    @property
    def host_bytes(self) -> int:
        """Estimate the host memory of its operators and of all its plans."""
        return sum(model.plans.host_bytes for model in (self, *self.helpers))

    @property
    def graph(self) -> Graph:
        return self.plans.graph

    def drop_constants(self) -> None:
        """Free the host's copy of a graph with fixed sizes, whose only plan is loaded for good."""
        self.plans.keep_only_ports()
        self.sources = ()


class StoredModel(Model):
    """The model of a stored graph. It may be evicted from the device even while it is held.

    Its constants are views of the mapped bundle, so a new plan or a reload needs no store.
    """

    def __init__(
        self,
        graph: Graph,
        program: Program,
        graph_id: str,
        on_new_plan: Callable[["StoredModel"], None],
    ) -> None:
        super().__init__(graph, program, owner=graph_id)
        self.id, self.on_new_plan = graph_id, on_new_plan
        self.bundle: Content = b""
        self.version = ""  # of the store's file
        self.confirmed_at = monotonic()  # when the store was last seen to have that version

    def move_constants_to(self, bundle: Content) -> None:
        """Read the constants from the stored file from now on, and no longer from an upload."""
        constants = dict(self.graph.constants)
        for name, raw in safetensors.read(bundle)[0].items():
            known = replace(raw, digest=vars(constants[name]).get("digest"))
            constants[name] = known.to_tensor(name, constants[name].descriptor)
        self.bundle, self.plans.graph = bundle, replace(self.graph, constants=constants)
