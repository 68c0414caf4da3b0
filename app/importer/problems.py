"""Everything that keeps a model from being imported, gathered into one message."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from webnn_server.app.errors import InvalidError

UNBOUND = "Dimensions that cannot stay open here. Add:"
UNSET = "Inputs that must be constants here. Add:"
DATA_DEPENDENT = (
    "Values that must be constants, but depend on the data. Export the model with constants there, "
    "or cut it before these nodes and do the rest in your program:"
)
UNSUPPORTED = (
    "Not supported. Export the model without these, or cut it around them "
    "(onnx.utils.extract_model); docs/onnx-operators.md lists what is supported:"
)
NO_STRINGS = (
    "WebNN has no strings; turn text into numbers in your program, "
    "and export the model so that it takes and gives only numbers"
)
_ON_TEXT = {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "Tokenizer"}
_SEARCHES = {"BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}


def why_unsupported(domain: str, op_type: str, *, is_standard: bool = False) -> str:
    """Say why an operator has no converter and, where there is a usual way, what to do instead."""
    if domain == "ai.onnx.ml":
        return (
            "ONNX's operators for classical machine learning are not supported; run this model "
            "in ONNX Runtime, or convert it to tensor operators, as Hummingbird does"
        )
    if op_type in _ON_TEXT:
        return NO_STRINGS
    if domain == "com.microsoft" and op_type in _SEARCHES:
        return (
            "a whole search for tokens in one node is not supported; export the encoder and the "
            "decoder as models of their own, as Optimum does, and choose tokens in your program"
        )
    if domain == "com.microsoft":
        return "this ONNX Runtime operator is not supported"
    if domain.startswith("ai.onnx.preview"):
        return "ONNX's preview and training operators are not supported"
    if is_standard:
        return "WebNN has no such operator"
    return "not an operator of the ONNX standard in the model's opset"


class ChoicesWantedError(InvalidError):
    """The import needs flags. `wants` has the names to give for `dim` and for `set`."""

    wants: dict[str, list[str]]


class Problems:
    def __init__(self) -> None:
        self._places: dict[str, dict[str, dict[str, None]]] = {
            kind: defaultdict(dict) for kind in (UNBOUND, UNSET, DATA_DEPENDENT, UNSUPPORTED)
        }
        self._advice: list[str] = []
        self._wanted: dict[str, set[str]] = {"dim": set(), "set": set()}
        self.unshaped_nodes = 0
        self.has_invalid_node = False

    def __bool__(self) -> bool:
        return any(self._places.values())

    @property
    def need_a_cut(self) -> bool:
        """Whether some problem remains that neither `--dim` nor `--set` solves."""
        return bool(self._places[DATA_DEPENDENT] or self._places[UNSUPPORTED])

    def add(self, kind: str, reason: str, place: str) -> None:
        self._places[kind][" ".join(reason.split())][place] = None

    def merge(self, other: "Problems") -> None:
        for kind, reasons in other._places.items():
            for reason, places in reasons.items():
                self._places[kind][reason] |= places
        for flag, names in other._wanted.items():
            self._wanted[flag] |= names
        self.unshaped_nodes += other.unshaped_nodes
        self.has_invalid_node |= other.has_invalid_node

    @contextmanager
    def collected_apart(self) -> Iterator["Problems"]:
        """Leave out the problems that are added within the block.

        After the block, the yielded object has them, and the caller may `merge` it.
        """
        apart = Problems()
        self.__dict__, apart.__dict__ = apart.__dict__, self.__dict__
        try:
            yield apart
        finally:
            self.__dict__, apart.__dict__ = apart.__dict__, self.__dict__

    def add_open(self, dimensions: Iterable[str], place: str) -> None:
        for name in dimensions:
            self.add(UNBOUND, _flag("dim", f"{name}=SIZE"), place)
            self._wanted["dim"].add(name)

    def add_unset(self, inputs: Iterable[str], place: str) -> None:
        for name in sorted(inputs):
            self.add(UNSET, _flag("set", f"{name}=VALUE"), place)
            self._wanted["set"].add(name)

    def suggest_cut(self, tensors: Iterable[str], place: str) -> None:
        if flags := " ".join(_flag("result", name) for name in dict.fromkeys(tensors)):
            self._advice.append(f"To import what comes before {place}, use: {flags}")

    def raise_any(self) -> None:
        if not self:
            return
        lines = ["the model cannot be imported."]
        for kind, reasons in self._places.items():
            lines += [kind] if reasons else []
            lines += [f"  {reason}  ({', '.join(places)})" for reason, places in reasons.items()]
        if self.unshaped_nodes:
            lines.append(
                f"These hide the types and shapes of {self.unshaped_nodes} more node(s), "
                "which were checked without them."
            )
        message = "\n".join(lines + self._advice)
        if self.need_a_cut:
            raise InvalidError(message)
        error = ChoicesWantedError(message)
        error.wants = {flag: sorted(names) for flag, names in self._wanted.items()}
        raise error


def _flag(name: str, value: str) -> str:
    return f"--{name} {shlex.quote(value)}"
