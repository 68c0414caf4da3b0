"""A small builder for hand-written tests of named dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.app.conformance.generator.writing import Test, computed_run, tensor_json
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import sizes_from_feeds
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import as_list
from webnn_server.app.graph.reference import evaluate
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType, Descriptor

FixedShape = Sequence[int]


@dataclass
class Sketch:
    """A test under construction: a graph, and the runs that check it.

    The last call gives the graph's outputs. All data are whole numbers, so every result is exact.
    """

    draw: Draw
    name: str
    extensions: bool = False
    _inputs: dict[str, Any] = field(default_factory=dict)
    _operators: list[dict[str, Any]] = field(default_factory=list)
    _runs: list[dict[str, Any]] = field(default_factory=list)

    def input(self, name: str, *shape: int | str, data_type: str = "float32", **more: Any) -> str:
        self._inputs[name] = {"descriptor": {"dataType": data_type, "shape": list(shape)}, **more}
        return name

    def constant(self, values: Any, data_type: str = "uint32") -> str:
        name = f"constant{len(self._inputs)}"
        self._inputs[name] = tensor_json(tensor(DataType(data_type), values)) | {"constant": True}
        return name

    def __call__(self, operator: str, *arguments: Any, count: int = 0, **options: Any) -> Any:
        """Add an operator and return its output's name, or `count` names if it returns a list."""
        name = f"{operator}{len(self._operators)}"
        outputs = [f"{name}_{at}" for at in range(count)] or name
        given = [{k: x} for k, x in zip(OPERATORS[operator].positional, arguments, strict=True)]
        given += [{"options": options}] if options else []
        self._operators.append({"name": operator, "arguments": given, "outputs": outputs})
        return outputs

    def _graph(self) -> dict[str, Any]:
        outputs = as_list(self._operators[-1]["outputs"])
        graph = {"inputs": self._inputs, "operators": self._operators, "outputs": outputs}
        return graph | ({"extensions": True} if self.extensions else {})

    def _given(self, shapes: Sequence[FixedShape]) -> dict[str, Descriptor]:
        inputs = {name: x["descriptor"] for name, x in self._inputs.items() if "constant" not in x}
        return {
            name: Descriptor(DataType(described["dataType"]), tuple(shape))
            for (name, described), shape in zip(inputs.items(), shapes, strict=True)
        }

    def _without_data(self, shapes: Sequence[FixedShape]) -> dict[str, Any]:
        return {"inputs": {n: {"descriptor": d.to_json()} for n, d in self._given(shapes).items()}}

    def computes(self, *shapes: FixedShape, gives: FixedShape) -> None:
        """Add a run with data. It has a shape for each input, and `gives` is the first output's."""
        graph = check_graph(self._graph())
        feeds = {name: self.draw.numbers(d, -9, 9, 1) for name, d in self._given(shapes).items()}
        outputs = evaluate(with_sizes(graph, sizes_from_feeds(feeds, graph)), feeds)
        assert np.shape(next(iter(outputs.values())).array) == tuple(gives), self.name
        self._runs.append(computed_run(feeds, outputs))

    def describes(self, *shapes: FixedShape, gives: FixedShape) -> None:
        """Add a run that checks only the output's shape."""
        ((name, output),) = check_graph(self._graph()).outputs.items()
        expected = {name: {"descriptor": output.with_shape(tuple(gives)).to_json()}}
        self._runs.append(self._without_data(shapes) | {"expectedOutputs": expected})

    def refuses(self, *shapes: FixedShape) -> None:
        """Add a run whose input shapes must be refused."""
        self._runs.append(self._without_data(shapes) | {"throws": True})

    def to_json(self) -> Test:
        """Write the test. If it has no runs, it expects building the graph to throw."""
        exact = {"tolerance": {"metricType": "ULP", "value": 0}, "runs": self._runs}
        outcome = exact if self._runs else {"throws": "TypeError"}
        return {"name": self.name, "graph": self._graph(), **outcome}
