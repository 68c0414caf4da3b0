"""Checks the loops of a graph, and makes each body a graph of its own."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from webnn_server.app.errors import TooLargeError, shown
from webnn_server.app.graph.model import Graph, Loop, Node
from webnn_server.app.graph.readings import Readings
from webnn_server.app.graph.shape_values import ShapeValues
from webnn_server.ops.errors import ArgumentError, require
from webnn_server.ops.loops import LoopEnd, LoopStart
from webnn_server.ops.rules import Rule
from webnn_server.ops.sizes import is_fixed, may_equal
from webnn_server.ops.tensor import Descriptor

MAX_NESTED_LOOPS = 8
_MOST_COPIES = 32  # of the average operator in all bodies, which bounds the time of a check


@dataclass
class Body:
    """The operators of a loop, or of the graph itself, without those of the loops within."""

    start: Node | None = None
    state: list[Descriptor] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # of the operands that it defines
    rules: list[str] = field(default_factory=list)
    size_names: dict[str, dict[int, str]] = field(default_factory=dict)  # see `Loop`
    count_name: str = ""


class Bodies:
    """Follows the nesting of loops while a graph is checked."""

    def __init__(self, readings: Readings, values: ShapeValues) -> None:
        self.open = [Body()]  # the graph's own, and then each loop that has not ended
        self.ended: dict[str, Body] = {}  # by the loop's first result
        self.hidden: set[str] = set()  # the operands of bodies that have ended
        self._readings, self._values = readings, values

    def add(self, node: Node, results: list[Descriptor]) -> list[Descriptor]:
        """Put a node in the innermost body, and return its results as later nodes see them."""
        for name in self.hidden.intersection(node.operand_names):
            require(False, None, f"{shown(name)} exists only within a loop that has ended")
        if isinstance(node.operator, LoopStart):
            results = self._start(node, node.operator, results)
        elif isinstance(node.operator, LoopEnd):
            results = self._end(node, results)
        elif isinstance(node.operator, Rule):
            self.open[-1].rules.append(node.outputs[0])
        self.open[-1].names.update(node.outputs)
        return results

    def leave(self) -> Body:
        """Leave the innermost loop. Later nodes cannot read its operands."""
        self.hidden |= self.open[-1].names
        return self.open.pop()

    def _start(self, node: Node, start: LoopStart, results: list[Descriptor]) -> list[Descriptor]:
        require(len(self.open) <= MAX_NESTED_LOOPS, None, f"loops may nest {MAX_NESTED_LOOPS} deep")
        iteration, *state = results
        for at, axes in enumerate(start.open_axes):
            state[at], _ = self._readings.with_new_sizes(node.outputs[at + 1], state[at], axes)
        self.open.append(Body(node, state))
        return [iteration, *state]

    def _end(self, node: Node, given: list[Descriptor]) -> list[Descriptor]:
        body = self.open[-1]
        start, state = body.start, body.state
        is_own = start is not None and start.outputs[0] == node.operands["iteration"]
        require(is_own, "iteration", "iteration must be the first result of the latest loopStart")
        count = len(node.listed("state"))
        require(count == len(state), "state", f"state has {count} values, not {len(state)}")
        assert start and isinstance(start.operator, LoopStart)
        for at, (old, new) in enumerate(zip(state, given, strict=False)):
            closed = set(range(old.rank)).difference(start.operator.axes_of(at))
            is_alike = (old.data_type, old.rank) == (new.data_type, new.rank)
            fits = is_alike and all(may_equal(old.shape[x], new.shape[x]) for x in closed)
            require(fits, "state", f"state has {new} where the loop starts with {old}")
        results = []
        for at, described in enumerate([*state, *given[count:]]):
            # A call names every size that is no number. Only those that can vary are new here.
            axes = [axis for axis, size in enumerate(described.shape) if not is_fixed(size)]
            axes = axes if at < count else sorted({0, *axes})
            result, names = self._readings.with_new_sizes(node.outputs[at], described, axes)
            varying = start.operator.axes_of(at) if at < count else axes
            sizes = enumerate(zip(described.shape, result.shape, strict=True))
            results.append(result.with_shape(tuple(pair[axis in varying] for axis, pair in sizes)))
            body.size_names[node.outputs[at]] = names
        (body.count_name,) = self._readings.new_names([f"iterations({node.outputs[0][:64]})"])
        self.ended[node.outputs[0]] = self.leave()
        return results

    def loops_of(self, graph: Graph) -> dict[str, Loop]:
        """Return the outermost loops of a finished graph, each under its first result."""
        places = {name: at for at, node in enumerate(graph.nodes) for name in node.outputs}
        loops: dict[str, Loop] = {}
        room = _MOST_COPIES * len(graph.nodes)
        for key in self.ended:  # inner ones come first
            loops[key] = self._loop(graph, places, key, loops)
            if (room := room - len(loops[key].body.nodes)) < 0:
                raise TooLargeError("too many loops compute the same operators again")
        return {key: loop for key, loop in loops.items() if key in self.open[0].names}

    def _loop(
        self,
        graph: Graph,
        places: dict[str, int],
        key: str,
        inner: dict[str, Loop],
    ) -> Loop:
        """Cut a loop's body out of the graph.

        Of the outer operands that it reads, those from the data become its inputs. It computes the
        others again, so that weights stay constants and sizes stay on the host.
        """
        body, end = self.ended[key], graph.nodes[places[key]]
        assert body.start
        outputs = [*end.listed("condition"), *end.listed("state"), *end.listed("rows")]
        seen, kept, captured = set(body.start.outputs), set(), []
        pending = [*outputs, *body.rules]
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            is_data = self._readings.is_from_data(name) and name not in self._values.evaluated
            is_outer = places.get(name, -1) < places[body.start.outputs[0]]
            if is_outer and (is_data or name in graph.readings):
                captured.append(name)
            elif name in places and places[name] not in kept:
                kept.add(places[name])
                node = graph.nodes[places[name]]
                loop = inner.get(node.outputs[0])
                pending += [*node.operand_names, *(loop.body.rules if loop else ())]
        nodes = tuple(graph.nodes[at] for at in sorted(kept))
        made = {name for node in nodes for name in node.outputs}

        def described(names: Iterable[str]) -> dict[str, Descriptor]:
            return {name: graph.descriptors[name] for name in names}

        own = Graph(
            described([*body.start.outputs, *captured]),
            {},
            nodes,
            described(outputs),
            described(sorted(seen | made)),
            extensions=True,
            readings={name: x for name, x in graph.readings.items() if name in seen},
            counts={name: x for name, x in graph.counts.items() if name in made},
            rules=tuple(body.rules),
            places=tuple(sorted(kept)),
            loops={name: x for name, x in inner.items() if name in made},
        )
        sizes, is_regular = (body.size_names, body.count_name), self._is_regular(body, end, own)
        return Loop(body.start, end, places[key], tuple(captured), own, *sizes, is_regular)

    def _is_regular(self, body: Body, end: Node, own: Graph) -> bool:
        """Tell whether one plan can hold a loop. If so, a call reads its count beforehand."""
        start = body.start
        assert start and isinstance(start.operator, LoopStart)
        varies = end.listed("condition") or any(start.operator.open_axes) or own.counts
        operators = (node.operator for node in own.nodes)
        # A plan's loops do not nest, and its kernels draw their random numbers once for a call.
        has_no_place = any(x.is_random or x.lowers_to_a_loop for x in operators)
        if varies or has_no_place or not body.names.isdisjoint(own.readings):
            return False
        with suppress(ArgumentError):
            for name in (*start.listed("count"), *start.listed("condition")):
                self._values.of(name, "count")
            return True
        return False
