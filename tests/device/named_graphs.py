"""Random graphs with named dimensions, and running them as a server would."""

import math
from dataclasses import dataclass, field

import numpy as np

from tests.device.random_graphs import with_names
from webnn_server.app.conformance.generator.builders import draw_call, first_operand
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.sizes import is_fixed

MOST_ELEMENTS = 200_000
# Primes, and both sides of a quad, a tile, a strip and each number of passes.
SIZES = (2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 31, 32, 33, 64, 65, 127, 128, 129, 1024, 1025, 4100)


def _trials(draw, count):
    """Values for one name: as drawn, then small, large, small, and the edges."""
    return [draw.pick(SIZES[:8]), draw.pick(SIZES[8:]), draw.pick(SIZES[:8]), 0, 1][:count] + [
        draw.pick(SIZES) for _ in range(count - 5)
    ]


@dataclass
class NamedGraph:
    """Grows as `RandomGraph` does. The first of `trials` has the sizes that calls are drawn at."""

    trials: list
    samples: dict = field(default_factory=dict)
    inputs: dict = field(default_factory=dict)
    operators: list = field(default_factory=list)
    results: list = field(default_factory=list)

    def checked(self):
        read = str(self.operators)
        outputs = [name for name in self.results if read.count(f"'{name}'") == 1]
        parts = {"inputs": self.inputs, "operators": self.operators, "outputs": outputs}
        return check_graph(parts | {"extensions": True})

    def fixed(self):
        """For each trial, the graph at its sizes, or None where it is refused or too large."""
        graph, twins = self.checked(), []
        for sizes in self.trials:
            try:
                twin = with_sizes(graph, sizes)
                is_small = all(x.size <= MOST_ELEMENTS for x in twin.descriptors.values())
                twins.append(twin if is_small else None)
            except InvalidError:
                twins.append(None)
        return twins

    def feeds(self, twin):
        """Each sample repeated. A scatter may keep any duplicate, so its updates are alike."""

        def feed(name, descriptor):
            sample = self.samples[name].array.ravel()
            sample = sample[:1] if name.endswith("updates") else sample
            return Tensor(descriptor.data_type, np.resize(sample, descriptor.shape))

        return {name: feed(name, descriptor) for name, descriptor in twin.inputs.items()}

    def _name(self, values):
        name = f"n{len(self.trials[0])}"
        self.trials = [sizes | {name: n} for sizes, n in zip(self.trials, values, strict=True)]
        return name

    def _new_names(self, draw, shape):
        """For up to two of these sizes. In the last trial the two happen to be equal."""
        last = draw.pick(SIZES[:12])
        chosen = draw.shuffled(sorted(set(shape)))[:2]
        return {n: self._name([n, *_trials(draw, len(self.trials) - 2), last]) for n in chosen}

    def _names_like(self, source, twins):
        """A name for each size of an operand that varies, which follows it through the trials."""
        names = {}
        for axis, size in enumerate(self.checked().descriptors[source].shape):
            if not is_fixed(size):
                values = [twin.descriptors[source].shape[axis] if twin else 1 for twin in twins]
                names[values[0]] = (
                    repr(size) if repr(size) in self.trials[0] else self._name(values)
                )
        return names

    def extended(self, draw, name):
        """With a call of this operator, or None if that leaves it few sizes to run at."""
        twins = self.fixed() if self.results else []
        limits = first_operand(name)
        suitable = [
            key
            for key in self.results
            if (x := twins[0].descriptors[key]).data_type in limits.data_types
            and limits.min_rank <= x.rank <= limits.max_rank
            and x.size
        ]
        if self.results and not suitable:
            return None
        source = draw.pick([suitable[-1], draw.pick(suitable)]) if suitable else None
        call = draw_call(draw, name, twins[0].descriptors[source] if source else None)
        prefix = f"{len(self.operators)}_"
        tensors, grown = call.tensors(prefix), NamedGraph(self.trials, **self._parts())
        first = next(iter(tensors))
        if name == "range":
            source = None
        names = (
            grown._names_like(source, twins)
            if source
            else grown._new_names(draw, tensors[first].descriptor.shape)
        )
        for key, x in tensors.items():
            if key.removeprefix(prefix) in OPERATORS[name].size_operands:
                grown.inputs[key] = x.to_json() | {"constant": True}
            elif key != first or not source:
                shape = [names.get(n, n) for n in x.descriptor.shape]
                grown.samples[key] = x
                grown.inputs[key] = {"descriptor": x.descriptor.to_json() | {"shape": shape}}
        grown.operators.append(with_names(call.to_json(prefix), {first: source or first}))
        grown.results += as_list(call.outputs(prefix))
        try:
            twins = grown.fixed()
        except InvalidError:
            return None
        return grown if twins[0] and sum(map(bool, twins)) >= math.ceil(len(twins) / 2) else None

    def _parts(self):
        return {key: value.copy() for key, value in vars(self).items() if key != "trials"}


def named_graph(draw, names, length, trials=8):
    """It is shorter if too many calls fail to fit, and None if all do."""
    graph = NamedGraph([{}] * trials)
    for _ in range(20 * length):
        if len(graph.operators) < length:
            graph = graph.extended(draw, draw.pick(names)) or graph
    return graph if graph.operators else None


def soil_scratch(engine):
    """Fill it with NaN, which is also -1 and the largest index."""

    def soil():
        workspaces = engine.residency.scratch.workspaces
        for (access, _), buffer in (x for each in workspaces for x in each.buffers.items()):
            if access != "staging":
                engine.device.write(buffer, b"\xff" * buffer.size)

    engine.submit(soil).result()
