"""Records why a node cannot be converted, with the flags that would let it be."""

from collections.abc import Sequence

import onnx

from webnn_server.app.errors import shown
from webnn_server.app.importer import standard
from webnn_server.app.importer.converters import CONVERTERS
from webnn_server.app.importer.dimensions import OpenDimensionError
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.origins import Origins
from webnn_server.app.importer.problems import DATA_DEPENDENT, UNSUPPORTED, Problems
from webnn_server.app.importer.values import DataDependentError, InvalidNodeError


def full_name(node: onnx.NodeProto) -> str:
    return ".".join(filter(None, (standard.domain_of(node.domain), node.op_type)))


class Refusals:
    """Turns errors into problems. `callers` has the present node, after those that it is in."""

    def __init__(
        self, draft: Draft, problems: Problems, origins: Origins, callers: Sequence[onnx.NodeProto]
    ) -> None:
        self._draft, self._problems = draft, problems
        self._origins, self._callers = origins, callers

    def add(self, error: Exception, outermost: onnx.NodeProto) -> None:
        """Record an error under `outermost`, which is the node that the user knows."""
        problems, place = self._problems, self._draft.label
        if isinstance(error, OpenDimensionError):
            if self._draft.sizing.read_names.isdisjoint(error.names):
                problems.add_open(error.names, f"{outermost.op_type} {shown(place)}")
                return
            reason = "it needs a constant for a size from the data"
            error = DataDependentError(reason, self._inputs_that_give_sizes())
        problems.has_invalid_node |= isinstance(error, InvalidNodeError)
        path = " > ".join(dict.fromkeys(map(full_name, self._callers)))
        reason = f"{path}: {str(error).removeprefix(f'[{place}] ')}"
        if not isinstance(error, DataDependentError):
            problems.add(UNSUPPORTED, reason, shown(place))
        elif not (inputs := self._origins.of(error.tensors)):
            problems.add(DATA_DEPENDENT, reason, shown(place))
        elif inputs <= self._origins.settings:
            problems.add_unset(inputs, f"{outermost.op_type} {shown(place)}")
        else:
            listed = ", ".join(map(shown, sorted(inputs)))
            problems.add(DATA_DEPENDENT, f"{reason}; it depends on {listed}", shown(place))

    def _inputs_that_give_sizes(self) -> list[str]:
        node = self._callers[-1]
        converter = CONVERTERS.get(node.op_type)
        places = converter.sized_places if converter else []
        return [name for at, name in enumerate(node.input) if at in places]
