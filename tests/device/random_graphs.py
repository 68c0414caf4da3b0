"""Graphs of several operators, each fed by the results of earlier ones."""

from dataclasses import dataclass, field

from webnn_server.app.conformance.generator.builders import draw_call, first_operand
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.model import as_list
from webnn_server.ops import OPERATORS

VIEWS = ["concat", "expand", "gather", "pad", "reshape", "reverse", "slice", "split", "tile"]
VIEWS += ["transpose", "transpose", "reshape"]
JOINS = ["add", "cast", "max", "mul", "sub", "where"]
# The sizes of their results depend on the data.
EVERY_OPERATOR = sorted(set(OPERATORS) - {"nonMaxSuppression", "nonZero", "unique"})
# The reference gives these bit for bit, so a chain of them has no error to allow for.
EXACT = [*VIEWS, *JOINS, "abs", "argMax", "clamp", "div", "equal", "floor", "gatherElements"]
EXACT += ["gatherND", "greater", "maxPool2d", "neg", "reduceMax", "reduceMin", "relu", "scatterND"]
EXACT += ["scatterElements", "triangular", "modulusFloor", "modulusTruncate", "shape", "squeeze"]
EXACT += ["unsqueeze", "reshapeTo2d", "padDynamic", "sliceDynamic", "splitDynamic", "tileDynamic"]


@dataclass
class RandomGraph:
    tensors: dict = field(default_factory=dict)
    operators: list = field(default_factory=list)
    results: dict = field(default_factory=dict)
    read: set = field(default_factory=set)
    size_operands: set = field(default_factory=set)

    def document(self, constants=(), also=()):
        """Its outputs are the results that nothing reads, and `also`."""
        inputs = {
            name: x.to_json() | {"constant": True}
            if name in constants or name in self.size_operands
            else {"descriptor": x.descriptor.to_json()}
            for name, x in self.tensors.items()
        }
        outputs = [name for name in self.results if name not in self.read or name in also]
        return {
            "inputs": inputs,
            "operators": self.operators,
            "outputs": outputs,
            "extensions": True,
        }

    def extend(self, draw, name):
        """Add a call of this operator, unless no result suits it or its own is empty or large."""
        limits, source = first_operand(name), None
        suitable = [
            key
            for key, x in self.results.items()
            if x.data_type in limits.data_types and limits.min_rank <= x.rank <= limits.max_rank
        ]
        if suitable:
            source = draw.pick([suitable[-1], suitable[-1], draw.pick(suitable)])
        elif self.results:
            return
        call, prefix = draw_call(draw, name, self.results.get(source)), f"{len(self.operators)}_"
        results = list(check_graph(call.graph()).outputs.values())
        if not all(0 < x.size <= 8 * draw.most_elements for x in results):
            return
        renamed = {}
        self.size_operands.update(call.size_operands(prefix))
        for at, (operand, x) in enumerate(call.tensors(prefix).items()):
            alike = [key for key, result in self.results.items() if result == x.descriptor]
            if operand in self.size_operands:
                self.tensors[operand] = x
            elif at == 0 and source:
                renamed[operand] = source
            elif alike and not (name.startswith("scatter") and operand.endswith("indices")):
                renamed[operand] = draw.pick(alike)
            else:
                self.tensors[operand] = x
        self.read.update(renamed.values())
        self.operators.append(with_names(call.to_json(prefix), renamed))
        self.results.update(zip(as_list(call.outputs(prefix)), results, strict=True))


def with_names(value, names):
    if isinstance(value, dict):
        return {key: with_names(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [with_names(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value


def random_graph(draw, names, length):
    graph = RandomGraph()
    for _ in range(20 * length):
        if len(graph.operators) < length:
            graph.extend(draw, draw.pick(draw.pick([names, names, VIEWS, JOINS])))
    return graph
