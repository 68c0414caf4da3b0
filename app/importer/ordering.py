"""Sorts a model's nodes so that each follows those that it reads, as ONNX Runtime does."""

import heapq
from collections import defaultdict

import onnx

from webnn_server.app.errors import InvalidError, shown


def sort_nodes(model: onnx.ModelProto) -> None:
    """Sort the main graph, every subgraph and every function, in place."""
    for body in model.graph, *model.functions:
        _sort(body)


def _sort(body: onnx.GraphProto | onnx.FunctionProto) -> set[str]:
    """Sort a body and its subgraphs, and return the names that it takes from outer scopes."""
    if isinstance(body, onnx.FunctionProto):
        given, results = {*body.input}, {*body.output}
    else:
        sparse = (x.values for x in body.sparse_initializer)
        given = {x.name for x in (*body.input, *body.initializer, *sparse)}
        results = {x.name for x in body.output}
    nodes, reads, makers = list(body.node), [], dict[str, int]()
    for at, node in enumerate(nodes):
        inner = (_sort(attribute.g) for attribute in node.attribute if attribute.HasField("g"))
        reads.append(set(node.input).union(*inner) - given - {""})
        for name in node.output:
            makers.setdefault(name, at)
    needs = [{makers[name] for name in names if name in makers} for names in reads]
    if any(max(earlier, default=-1) >= at for at, earlier in enumerate(needs)):
        places = {id(nodes[at]): place for place, at in enumerate(_order(needs, nodes))}
        body.node.sort(key=lambda node: places[id(node)])
    return results.union(*reads) - given - makers.keys()


def _order(needs: list[set[int]], nodes: list[onnx.NodeProto]) -> list[int]:
    """Return the order nearest to the file's in which every node follows those that it needs."""
    readers = defaultdict(list)
    for at, earlier in enumerate(needs):
        for maker in earlier:
            readers[maker].append(at)
    ready, order = [at for at, earlier in enumerate(needs) if not earlier], []
    while ready:
        order.append(done := heapq.heappop(ready))
        for at in readers[done]:
            needs[at].remove(done)
            if not needs[at]:
                heapq.heappush(ready, at)
    if stuck := next((node for node, left in zip(nodes, needs, strict=True) if left), None):
        name = stuck.name or "".join(stuck.output[:1])
        raise InvalidError(f"the model's nodes form a cycle, on which {shown(name)} depends")
    return order
