"""Decides what an import leaves for a call to override: inputs' defaults, and shared names."""

import math
from collections import Counter
from dataclasses import dataclass

import onnx

from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.model import axis_name
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.declared import declared_defaults, declared_sizes
from webnn_server.app.importer.problems import ChoicesWantedError
from webnn_server.ops.tensor import MAX_RANK

# Past both, a file whose initializers are all inputs lists its weights, rather than a few settings.
_MOST_SETTINGS, _LARGEST_SETTING = 4, 256
_WEIGHT_TYPES = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16


@dataclass(frozen=True)
class Leeway:
    """The inputs that stay optional, and the axes that are converted as sizes of their own.

    `hints` maps each such axis, as INPUT:AXIS, to the name that it shares with an earlier one.
    """

    optional: frozenset[str]
    hints: dict[str, str]

    @classmethod
    def widest(cls, model: onnx.ModelProto, choices: Choices) -> "Leeway":
        """Return all that ONNX Runtime lets a call override, less what would slow the model."""
        graph, defaults = model.graph, declared_defaults(model)
        is_large = any(math.prod(x.dims) > _LARGEST_SETTING for x in defaults.values())
        if is_large and len(defaults) == len(graph.initializer) > _MOST_SETTINGS:
            # The others are shapes, scales and zero points, whose values choose faster operators.
            defaults = {
                name: x
                for name, x in defaults.items()
                if x.data_type in _WEIGHT_TYPES and math.prod(x.dims) > MAX_RANK
            }
        unfed = {*choices.values, *(x.name for x in graph.initializer)}
        uses, hints = Counter[str](), dict[str, str]()
        for info in (info for info in graph.input if info.name not in unfed):
            for axis, size in enumerate(declared_sizes(info, choices.dimensions)):
                if isinstance(size, str):
                    uses[size] += 1
                    hints |= {axis_name(info.name, axis): size} if uses[size] > 1 else {}
        optional = frozenset(defaults.keys() - choices.values.keys())
        return cls(optional, hints if uses.keys().isdisjoint(hints) else {})

    def narrowed(self, error: InvalidError) -> "Leeway | None":
        """Return less leeway to try after this refusal, or None if that would not help."""
        if not isinstance(error, ChoicesWantedError):
            if self.optional:
                return Leeway(frozenset(), self.hints)
            return Leeway(frozenset(), {}) if self.hints else None
        tied = {self.hints.get(name, name) for name in error.wants["dim"]}
        fixed = {*error.wants["set"], *(name.rpartition(":")[0] for name in tied)}
        hints = {axis: name for axis, name in self.hints.items() if name not in tied}
        narrower = Leeway(self.optional - fixed, hints)
        return None if narrower == self else narrower
