"""Compiling plans, and holding graphs and plans to the limits."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import monotonic
from weakref import WeakValueDictionary

from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.callers import CALLER, Client, require_caller
from webnn_server.app.engine.headroom import Headroom
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.engine.slots import Slots
from webnn_server.app.errors import TooLargeError
from webnn_server.app.graph.collector import collecting_rarely
from webnn_server.app.graph.inference import spell_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.settings import Limits
from webnn_server.ops.sizes import Sizes
from webnn_server.shaders.kernel import Kernel
from webnn_server.shaders.target import Target

_COMPILES_PER_CLIENT = 4
# A graph with fewer operators is planned in less time than a shader takes.
_LEAST_OVERLAPPED_OPERATORS = 200
_MOST_EARLY_SHADERS = 32


class Planner:
    """Any thread may use it. `stages_outputs` says that reading an output takes a second buffer."""

    def __init__(
        self,
        target: Target,
        limits: Limits,
        headroom: Headroom,
        metrics: Metrics,
        *,
        stages_outputs: bool,
    ) -> None:
        self.target = target
        bindable = target.max_tensor_bytes
        self.max_tensor_bytes = min(int(limits.max_tensor_bytes or bindable), bindable)
        self._limits, self._headroom, self._metrics = limits, headroom, metrics
        self._stages_outputs = stages_outputs
        self._slots: WeakValueDictionary[Client, Slots] = WeakValueDictionary()
        self._lock = threading.Lock()

    def slot(self) -> AbstractContextManager[None]:
        """Wait until the present client has few enough threads checking or compiling."""
        with self._lock:
            return self._slots.setdefault(CALLER.get().client, Slots(_COMPILES_PER_CLIENT)).hold()

    def checkpoint(self) -> None:
        """Stop a check or a compile, by raising, if its caller has gone or memory runs out."""
        require_caller()
        self._headroom.require()

    def check_length(self, graph: Graph) -> None:
        count, path = len(graph.nodes), ("operators",)
        self._limits.require("max_operators", count, "the graph has {} operators", path)

    def early_shaders_allowed(self, graph: Graph) -> int:
        """Return how many shaders the device may compile while the graph is still being planned.

        They are few, since the plan may yet be refused, and they displace others' in the cache.
        """
        is_slow = len(graph.nodes) >= _LEAST_OVERLAPPED_OPERATORS
        return min(_MOST_EARLY_SHADERS, self._limits.max_pipelines // 16) if is_slow else 0

    def compile(
        self,
        graph: Graph,
        sizes: Sizes | None = None,
        on_kernel: Callable[[Kernel], None] = lambda _: None,
    ) -> Plan:
        """Compile a graph, unless it is past a limit. It is slow: call it from a worker thread."""
        limits, started = self._limits, monotonic()
        self.check_length(graph)
        with self.slot(), collecting_rarely():
            plan = compile_graph(
                graph,
                self.target,
                sizes,
                max_values=limits.max_primitives,
                max_tensor_bytes=self.max_tensor_bytes,
                check_wanted=self.checkpoint,
                on_kernel=on_kernel,
            )
        CALLER.get().seconds["compile"] += monotonic() - started
        self._metrics.compile_seconds.observe(monotonic() - started)
        work = sum(step.work for step in plan.setup)
        limits.require("max_work", work, "folding the constants takes about {} operations")
        limits.require("max_pipelines", len(plan.shaders), "the graph needs {} shaders")
        self.require_bytes(plan.bytes_to_make(plan.sizes_by_role["constant"].keys()))
        self.admit(plan)
        return plan

    def admit(self, plan: Plan, earlier_work: int = 0, earlier_dispatches: int = 0) -> None:
        """Refuse a plan that is past a limit at its sizes, after the parts that ran before it."""
        call = spell_sizes(plan.evaluate.sizes)
        self.require_work(earlier_work + plan.work, earlier_dispatches + plan.dispatches, call)
        size = plan.bytes_of("constant", "intermediate", "input", "output")
        self.require_bytes(size + self._stages_outputs * plan.bytes_of("output"), call)

    def admits(self, plan: Plan) -> bool:
        try:
            self.admit(plan)
        except TooLargeError:
            return False
        return True

    def require_work(self, work: int, dispatches: int, call: str) -> None:
        self._limits.require("max_work", work, f"one compute{call} takes about {{}} operations")
        self._limits.require("max_primitives", dispatches, f"one compute{call} runs {{}} kernels")

    def require_bytes(self, size: int, call: str = "") -> None:
        for limit in ("max_device_bytes", "max_context_bytes"):
            self._limits.require(limit, size, f"the graph{call} needs {{}} bytes of device memory")
