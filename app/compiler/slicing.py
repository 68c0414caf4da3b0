"""Moves a slice of rows up through the operators that make those rows.

So `logits[:, -1:]` multiplies one row, and the others are never computed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

from webnn_server.app.compiler.rows import RESHAPES, independence, varying_operands
from webnn_server.app.graph.model import Graph, Node, unused_name
from webnn_server.ops.matrix import Product
from webnn_server.ops.movement import Reshape, Slice
from webnn_server.ops.proposed import ShapeOf
from webnn_server.ops.sizes import same
from webnn_server.ops.sliding import Sliding
from webnn_server.ops.tensor import Shape
from webnn_server.shaders.counting import ceil_div

# For each leading axis, the start, span and step that are taken. None takes the whole axis.
RowWindow = tuple[tuple[int, int, int] | None, ...]


@dataclass
class _View:
    """An operand seen through a window, and the slice that makes it if its producer cannot."""

    window: RowWindow
    node: Node
    readers: int = 0
    origins: set[int] = field(default_factory=set)  # the graph's slices that it comes from


def _trimmed(window: RowWindow) -> RowWindow:
    return _trimmed(window[:-1]) if window and window[-1] is None else window


def _key(window: RowWindow) -> object:
    """Identify a window. Comparing its sizes would record guards."""
    return tuple(x and tuple(n if type(n) is int else (id(n),) for n in x) for x in window)


def _window_of(operator: Slice, shape: Shape) -> RowWindow:
    steps = operator.strides or (1,) * len(shape)
    taken = zip(operator.starts, operator.sizes, steps, shape, strict=True)
    return _trimmed(tuple(None if same(x[1], x[3]) and x[2] == 1 else x[:3] for x in taken))


def _slice(window: RowWindow, shape: Shape, source: str, result: str) -> tuple[Node, Shape]:
    padded = zip((*window, *[None] * len(shape)), shape, strict=False)
    starts, spans, steps = zip(*(taken or (0, size, 1) for taken, size in padded), strict=True)
    operator = Slice.model_construct(starts=starts, sizes=spans, strides=steps)
    return Node(operator, {"input": source}, (result,)), tuple(map(ceil_div, spans, steps))


class _Mover:
    """Visits the nodes from the last to the first, and narrows those read through one window.

    Only the `movable` slices, given by their places, start a window.
    """

    def __init__(self, graph: Graph, varying: Set[str], movable: Set[int]) -> None:
        self.descriptors = dict(graph.descriptors)
        self.useful: set[int] = set()  # the slices that have narrowed a product or a window
        self._graph, self._varying, self._movable = graph, varying, movable
        self._readers = Counter([*graph.outputs, *graph.rules])
        self._views: dict[str, dict[object, _View]] = defaultdict(dict)

    def rewrite(self) -> list[tuple[int, Node]]:
        """Return the graph's new nodes, each with the place of the operator that it stands for."""
        nodes = [x for at, node in self._graph.live_nodes()[::-1] for x in self._visit(at, node)]
        return [*self._slices_of(list(self._views)), *reversed(nodes)]

    def _visit(self, place: int, node: Node) -> list[tuple[int, Node]]:
        """Return what replaces a node, the last first."""
        name = node.outputs[0]
        views = list(self._views.get(name, {}).values())
        if len(views) == 1 and views[0].readers == self._readers[name] and name in self._varying:
            rows = independence(node, self._graph.descriptors)
            if len(views[0].window) <= rows.axes:
                del self._views[name]
                return [(place, self._narrowed(node, views[0], rows.aligned))]
        return [*self._slices_of(node.outputs), (place, self._unmoved(place, node))]

    def _slices_of(self, names: Iterable[str]) -> list[tuple[int, Node]]:
        views = (view for name in names for view in self._views.pop(name, {}).values())
        return [(min(view.origins), view.node) for view in views]

    def _narrowed(self, node: Node, view: _View, aligned: Mapping[str, int]) -> Node:
        def read(key: str, name: str) -> str:
            window = view.window[aligned[key] :] if key in aligned else ()
            sizes = zip(window, self.descriptors[name].shape, strict=False)
            window = tuple(None if same(size, 1) else taken for taken, size in sizes)
            return self._read(name, _trimmed(window), view.origins)

        operands = {
            key: read(key, x) if isinstance(x, str) else tuple(read(key, name) for name in x)
            for key, x in node.operands.items()
        }
        operator, shape = node.operator, self.descriptors[view.node.outputs[0]].shape
        if isinstance(operator, RESHAPES):
            operator = Reshape.model_construct(label=operator.label, new_shape=shape)
        if isinstance(operator, Product | Sliding):
            self.useful |= view.origins
        return Node(operator, operands, view.node.outputs)

    def _unmoved(self, place: int, node: Node) -> Node:
        if place in self._movable and isinstance(node.operator, Slice):
            (source,), (result,) = node.operand_names, node.outputs
            window = _window_of(node.operator, self.descriptors[source].shape)
            narrowed = self._read(source, window, {place})
            whole, _ = _slice((), self.descriptors[result].shape, narrowed, result)
            label = {"label": node.operator.label}
            return replace(whole, operator=whole.operator.model_copy(update=label))
        if not isinstance(node.operator, ShapeOf):  # which needs no values
            self._readers.update(node.operand_names)
        return node

    def _read(self, name: str, window: RowWindow, origins: Set[int]) -> str:
        """Count one reading of an operand, and return its name as seen through a window."""
        self._readers[name] += 1
        if not window:
            return name
        views, described = self._views[name], self.descriptors[name]
        if (key := _key(window)) not in views:
            narrowed = unused_name(f"{name} (rows)", self.descriptors)
            node, shape = _slice(window, described.shape, name, narrowed)
            self.descriptors[narrowed], views[key] = (
                described.with_shape(shape),
                _View(window, node),
            )
        views[key].readers += 1
        views[key].origins |= origins
        return views[key].node.outputs[0]


def with_slices_moved_up(graph: Graph) -> Graph:
    """Return a sized graph in which each slice precedes the products that it can narrow.

    Other slices stay, since fusion already spares element-wise operators the rows not taken.
    """
    slices = {
        place
        for place, node in enumerate(graph.nodes)
        if isinstance(node.static.operator, Slice)
        and node.outputs[0] in graph.descriptors
        and (result := graph.descriptors[node.outputs[0]]).rank
        and not same(result.size, 0)
    }
    if not slices:
        return graph
    varying = varying_operands(graph)
    (trial := _Mover(graph, varying, slices)).rewrite()
    if not trial.useful:
        return graph
    places, nodes = zip(*(mover := _Mover(graph, varying, trial.useful)).rewrite(), strict=True)
    places = tuple(map(graph.place_of, places))
    return replace(graph, nodes=nodes, descriptors=mover.descriptors, places=places)
