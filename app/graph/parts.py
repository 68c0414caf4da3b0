"""Cuts a graph into parts, where its sizes depend on values that must be read back.

Shapes are inferred from the outputs backwards, so the side of a branch that a call does not take is
never visited. Where a shape waits for a value, a part computes just what that value needs. The last
part computes all the rest. A regular loop stays within a part. Any other is awaited as a value is:
a part computes its operands, and it runs before the next part.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from webnn_server.app.errors import TooLargeError
from webnn_server.app.graph.model import Cut, Graph, Loop, Node
from webnn_server.app.graph.shape_values import AwaitedError, ShapeValues
from webnn_server.ops.decisions import Branch
from webnn_server.ops.loops import LoopEnd, PlannedEnd, PlannedStart
from webnn_server.ops.proposed import KnownShape, ShapeOf
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, Sizes
from webnn_server.ops.tensor import Array, Descriptor

MAX_PARTS = 64


class Cutter:
    """Finds the part of a graph that a call can compute next, given the values read so far.

    It replays the earlier parts, so the same sizes always give the same cut. `size_of` looks up a
    named size. `infer` gives a node its twin, and adds its outputs to `descriptors`. Without
    `plans_loops` every loop is awaited, as the NumPy reference needs.
    """

    def __init__(
        self,
        graph: Graph,
        descriptors: dict[str, Descriptor],
        sizes: Sizes,
        size_of: Callable[[str], int],
        infer: Callable[[int, Node, ShapeValues], Node],
        plans_loops: bool,
    ) -> None:
        self._graph, self._descriptors = graph, descriptors
        self._sizes, self._size_of, self._infer = sizes, size_of, infer
        self._values = ShapeValues(descriptors, graph.constants, self._read)
        self._producers = {x: at for at, node in enumerate(graph.nodes) for x in node.outputs}
        self._inferred: dict[int, Node] = {}
        self._described = descriptors.keys() - self._producers.keys()
        self._from_data = set(graph.inputs)
        self._computed: set[str] = set()  # by the parts so far, from the data
        self._padded: dict[str, Descriptor] = {}  # counted operands, as their buffers hold them
        self._awaited: set[str] = set()
        self._plans_loops = plans_loops
        self._planned: dict[str, Node] = {}  # what replaces a planned loop's ends, by first output
        self._loops: list[Loop] = []  # those that are awaited
        self._rules = list(graph.rules)  # those that no earlier part has checked
        self._was_read = {
            name
            for name, names in graph.readings.items()
            if not names or (name in graph.inputs and all(x in sizes for x in names))
        }

    def _read(self, name: str, producer: Node | None) -> Array | None:
        if name not in self._graph.readings:
            return None
        if name not in self._was_read:
            self._awaited.add(name)
            raise AwaitedError
        sizes = [self._size_of(x) for x in self._graph.readings[name]]
        return np.array(sizes, object).reshape(self._descriptors[name].shape)

    def _operands_of(self, node: Node) -> list[str]:
        is_awaited = isinstance(node.operator, LoopEnd) and node.outputs[0] in self._graph.loops
        return self._graph.loops[node.outputs[0]].operands if is_awaited else node.operand_names

    def _controls(self, loop: Loop) -> list[int] | None:
        """Return the count and the condition of a loop that a plan may hold, if known."""
        if not (self._plans_loops and loop.is_regular):
            return [0]
        if not self._described.issuperset(loop.controls):
            return None
        if False in [self._values.is_known(name, "count") for name in loop.controls]:
            return None
        return [self._values.of(name, "count").item() for name in loop.controls]

    def _plan(self, loop: Loop, count: int) -> None:
        start, end = loop.start, loop.end
        taken = {key: end.listed(key) for key in ("state", "rows")}
        for node, kind, operands in (
            (start, PlannedStart, {"state": start.listed("state")}),
            (end, PlannedEnd, {"started": start.outputs, **taken, "rules": loop.body.rules}),
        ):
            operator = kind.model_construct(label=node.operator.label, count=count)
            self._planned[node.outputs[0]] = Node(operator, operands, node.outputs)

    def _needs(self, node: Node) -> list[str]:
        """Return the operands whose shapes must be inferred before this node's."""
        if (loop := self._graph.loops.get(key := node.outputs[0])) and key not in self._planned:
            if (controls := self._controls(loop)) is None:
                return loop.controls
            if all(controls[1:]) and 0 < controls[0] <= MAX_DIMENSION:
                self._plan(loop, controls[0])
        node = self._planned.get(key, node)
        if not isinstance(node.operator, Branch):
            return self._operands_of(node)
        condition = str(node.operands["condition"])
        if condition not in self._described or not self._values.is_known(condition, "condition"):
            return [condition]
        side = "trueValue" if self._values.of(condition, "condition").item() else "falseValue"
        return [str(node.operands.get(side, condition))]

    def _add(self, index: int) -> bool:
        """Infer one node's shapes. Return False if they wait for a value that is not yet read."""
        node = self._graph.nodes[index]
        node = self._planned.get(node.outputs[0], node)
        if isinstance(node.operator, LoopEnd):
            if self._controls(loop := self._graph.loops[node.outputs[0]]) is None:
                return False
            self._inferred[index] = node
            self._loops.append(loop)
            self._values.add(node)
            return True
        deciding = [(node.operands.get(key), key) for key in node.operator.size_operands]
        # Each is asked, so that one cut reads them all.
        if False in [self._values.is_known(str(name), key) for name, key in deciding if name]:
            return False
        node = self._infer(index, node, self._values)
        if isinstance(node.operator, ShapeOf):  # which needs no operand computed, nor held
            shape = self._descriptors[node.operand_names[0]].shape
            twin = KnownShape.model_construct(label=node.operator.label, shape=shape)
            node = replace(node, twin=Node(twin, {}, node.outputs))
        self._inferred[index] = node
        counted = self._graph.counts.keys() & node.outputs
        self._awaited |= counted
        self._described |= set(node.outputs) - counted
        is_source = counted or node.operator.is_random
        if is_source or self._from_data.intersection(node.static.operand_names):
            self._from_data.update(node.outputs)
        return True

    def _describe_outputs(self) -> None:
        """Infer the shapes that the outputs and rules need, as far as the values read allow."""
        waiting: set[int] = set()

        def unvisited(names: Iterable[str]) -> list[int]:
            indices = {self._producers[name] for name in names if name not in self._described}
            return sorted(indices - waiting - indices.intersection(self._inferred), reverse=True)

        for output in (*self._graph.outputs, *self._rules):
            pending = unvisited([output])
            while pending:
                if (index := pending[-1]) in self._inferred or index in waiting:
                    pending.pop()
                elif earlier := unvisited(needs := self._needs(self._graph.nodes[index])):
                    pending += earlier
                elif not (self._described.issuperset(needs) and self._add(index)):
                    waiting.add(index)

    def _sources(self, names: Iterable[str]) -> set[str]:
        """Return these operands and all they depend on, back to what earlier parts computed."""
        found, pending = set(names), list(names)
        while pending:
            if (name := pending.pop()) in self._producers and name not in self._computed:
                index = self._producers[name]
                node = self._inferred.get(index)
                operands = self._operands_of(node.static if node else self._graph.nodes[index])
                pending += set(operands) - found
                found.update(operands)
        return found

    def _made_with(self, names: set[str]) -> set[str]:
        """Return the data-dependent operands that computing `names` also produces.

        What depends only on constants and sizes is left out: each part computes that again.
        """
        nodes = {self._producers[x] for x in self._sources(names) if x in self._producers}
        return {x for at in nodes for x in self._graph.nodes[at].outputs} & self._from_data

    def _names_of(self, operand: str) -> tuple[str, ...]:
        graph = self._graph
        return graph.readings[operand] if operand in graph.readings else (graph.counts[operand],)

    def _rules_for_later(self, computed: set[str]) -> list[str]:
        """Return the rules that a part cannot check yet, given what it and earlier parts compute.

        The others are checked at once, so that a bad value is refused before it decides a size.
        """
        missing = self._from_data - computed - self._graph.inputs.keys()
        return [
            name
            for name in self._rules
            if name not in self._described
            or self._graph.nodes[self._producers[name]].operands["input"] in missing
        ]

    def _skip_finished_part(self) -> None:
        self._computed |= self._made_with(self._awaited.union(*(x.operands for x in self._loops)))
        self._rules = self._rules_for_later(self._computed)
        self._was_read |= self._awaited & self._graph.readings.keys()
        for name in self._awaited & self._graph.counts.keys():
            padded, count = self._descriptors[name], self._size_of(self._graph.counts[name])
            self._padded[name] = padded.with_shape(padded.shape)
            shape = replace_axis(padded.shape, padded.counted_axis or 0, count)
            self._descriptors[name] = padded.with_shape(shape)
            self._described.add(name)
        for name, names in (each for loop in self._loops for each in loop.size_names.items()):
            checked = self._graph.descriptors[name]
            sizes = enumerate(checked.shape)
            shape = tuple(self._size_of(names[axis]) if axis in names else n for axis, n in sizes)
            self._descriptors[name] = checked.with_shape(shape)
            for known in self._described, self._from_data, self._computed:
                known.add(name)
        self._awaited, self._loops = set(), []
        self._values.forget_unknown()

    def _part(self, outputs: list[str], rules: list[str], cut: Cut | None) -> Graph:
        graph, descriptors = self._graph, self._descriptors
        used = self._sources([*outputs, *rules]) | (cut.held & self._described if cut else set())
        given = (x for x in descriptors if x in used and (x in graph.inputs or x in self._computed))
        inputs = {name: self._padded.get(name, descriptors[name]) for name in given}
        nodes = {self._producers[x] for x in used - inputs.keys() if x in self._producers}
        used.update(x for at in nodes for x in graph.nodes[at].outputs)
        return replace(
            graph,
            inputs=inputs,
            nodes=tuple(self._inferred.get(at, node) for at, node in enumerate(graph.nodes)),
            outputs={name: descriptors[name] for name in outputs},
            descriptors={name: x for name, x in descriptors.items() if name in used},
            readings={},
            counts={},
            loops={},
            cut=cut,
            rules=tuple(rules),
        )

    def _part_before_cut(self) -> Graph:
        graph, awaited, before = self._graph, self._awaited, self._computed
        loops = tuple(self._loops)
        if not awaited.isdisjoint(graph.inputs):  # first, as they are for a caller that has them
            awaited, loops = graph.readings.keys() & graph.inputs.keys() - self._was_read, ()
        wanted = awaited.union(*(loop.operands for loop in loops))
        results = {name for loop in loops for name in loop.end.outputs}
        self._computed = before | self._made_with(wanted) | results
        readings = {name: names for name, names in graph.readings.items() if name in awaited}
        later = self._rules_for_later(self._computed)
        needed_later = self._sources([*graph.outputs, *later])
        held = needed_later & self._computed - self._was_read - readings.keys()
        self._computed = before
        counts = {name: count for name, count in graph.counts.items() if name in awaited}
        known = {x: self._descriptors[x] for x in graph.outputs if x in self._described}
        cut = Cut(readings, counts, frozenset(held), known, loops)
        outputs = sorted(wanted | held - before - results)
        return self._part(outputs, sorted({*self._rules} - {*later}), cut)

    def next_part(self) -> Graph:
        for _ in range(MAX_PARTS):
            self._describe_outputs()
            if not (self._awaited or self._loops):
                return self._part(list(self._graph.outputs), self._rules, None)
            groups = *map(self._names_of, self._awaited), *(loop.names for loop in self._loops)
            if not all(name in self._sizes for names in groups for name in names):
                return self._part_before_cut()
            self._skip_finished_part()
        raise TooLargeError(
            f"the graph's sizes depend on the data through more than {MAX_PARTS - 1} values "
            "or loops, each of which needs the one before"
        )
