"""Everything that keeps a model from being imported, gathered into one message."""

import shlex
from collections import defaultdict
from collections.abc import Iterable

from webnn_server.app.errors import InvalidError

UNBOUND = "Dimensions that cannot stay open here. Add:"
DATA_DEPENDENT = (
    "Shapes that depend on the data. Export the model with these as constants, or cut it "
    "before these nodes (onnx.utils.extract_model) and do the rest in your program:"
)
UNSUPPORTED = (
    "Not supported. Export the model without these, or cut it around them "
    "(onnx.utils.extract_model); docs/onnx-operators.md lists what is supported:"
)


class Problems:
    def __init__(self) -> None:
        self._places: dict[str, dict[str, dict[str, None]]] = {
            kind: defaultdict(dict) for kind in (UNBOUND, DATA_DEPENDENT, UNSUPPORTED)
        }

    def add(self, kind: str, reason: str, place: str) -> None:
        self._places[kind][" ".join(reason.split())][place] = None

    def add_open(self, dimensions: Iterable[str], place: str) -> None:
        for name in dimensions:
            self.add(UNBOUND, f"--dim {shlex.quote(f'{name}=SIZE')}", place)

    def raise_any(self) -> None:
        lines = []
        for kind, reasons in self._places.items():
            lines += [kind] if reasons else []
            lines += [f"  {reason}  ({', '.join(places)})" for reason, places in reasons.items()]
        if lines:
            raise InvalidError("\n".join(["the model cannot be imported.", *lines]))
