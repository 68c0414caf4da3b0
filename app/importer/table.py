"""The table of converters, one for each ONNX operator."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from webnn_server.app.errors import shown
from webnn_server.app.graph.model import as_list
from webnn_server.app.importer.carrying import MOVING_OPERATORS, Inputs, Types, convert_carried
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, require
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.tensor import DataType, Shape

Flag = Literal[0, 1]  # ONNX Runtime's kernels differ on what any other number means
Function = TypeVar("Function", bound=Callable[..., OnnxValue | list[OnnxValue]])


@dataclass(frozen=True)
class Site:
    """What ONNX infers about the outputs of the node that is being converted."""

    draft: Draft
    dtypes: Sequence[np.dtype[Any] | None]
    shapes: list[Shape | None]  # None for most that are open
    input_sizes: Shape = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.dtypes[0] is None:
            raise UnsupportedError("ONNX cannot infer its output's type")
        return self.dtypes[0]

    @property
    def shape(self) -> Shape:
        if self.shapes[0] is None:
            require_fixed(*self.input_sizes)
            raise UnsupportedError("ONNX cannot infer its output's shape")
        return self.shapes[0]

    @contextmanager
    def errors_as_refusals(self) -> Iterator[None]:
        """Turn the errors that a malformed node causes into a refusal of that node."""
        try:
            yield
        except ArgumentError as error:
            raise UnsupportedError(str(error)) from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # NumPy fails on an open size where it needs a number; `--dim` would mend that.
            require_fixed(*self.input_sizes)
            # ONNX checks types and the names of attributes, but few of their values.
            raise UnsupportedError(f"its inputs and attributes do not fit ({error!r})") from error


def _is_of_type(value: object, annotation: Any) -> bool:
    if get_origin(annotation) is Sequence:
        return isinstance(value, list) and all(_is_of_type(x, *get_args(annotation)) for x in value)
    if get_origin(annotation) is Literal:
        return isinstance(value, int) and value in get_args(annotation)
    if choices := get_args(annotation):
        return any(_is_of_type(value, choice) for choice in choices)
    return isinstance(value, int | float if annotation is float else annotation)


@dataclass(frozen=True)
class Converter:
    """Converts one ONNX operator.

    `function` takes a `Site`, the inputs in order, and the attributes as snake_case keywords. The
    inputs that `fixed` names must be constants, and arrive as arrays. Those that `sized` names may
    be any small tensor, whose `elements` are used as sizes. It sees only WebNN's types, unless
    `knows_types` says that it converts and rounds the others itself.
    """

    function: Callable[..., OnnxValue | list[OnnxValue]]
    fixed: tuple[str, ...]
    sized: tuple[str, ...]
    note: str
    ranks: Mapping[str, Collection[int]]
    knows_types: bool
    is_moving: bool
    statistics: Collection[int]  # the outputs that are float32, whatever the inputs are

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def input_names(self) -> list[str]:
        return [p.name for p in self._parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    @cached_property
    def is_variadic(self) -> bool:
        return any(p.kind is p.VAR_POSITIONAL for p in self._parameters)

    @cached_property
    def attribute_names(self) -> set[str]:
        return {p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY}

    def check_signature(self, given: Sequence[str], attributes: Mapping[str, Any]) -> None:
        """Check the inputs and attributes of a node that ONNX has no schema for.

        `given` has the inputs' names, with an empty one for an input that is absent.
        """
        self.check_attributes(attributes)
        for at, name in enumerate(given):
            is_taken = at < len(self.input_names) or not name or self.is_variadic
            require(is_taken, f"its input {at}, {shown(name)}, is not supported")
        for at, p in enumerate(self._parameters):
            if p.kind is p.KEYWORD_ONLY and p.name in attributes:
                fault = "must be 0 or 1" if p.annotation is Flag else "has the wrong type"
                is_right = _is_of_type(attributes[p.name], p.annotation)
                require(is_right, f"the attribute {p.name} {fault}")
            elif p.kind is p.KEYWORD_ONLY:
                require(p.default is not p.empty, f"it lacks the attribute {p.name}")
            elif p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD:
                is_optional = NoneType in get_args(p.annotation)
                require(is_optional or any(given[at : at + 1]), f"it lacks its input {p.name}")

    def check_attributes(self, names: Iterable[str]) -> None:
        if not any(p.kind is p.VAR_KEYWORD for p in self._parameters):
            for name in names:
                require(name in self.attribute_names, f"the attribute {name} is not supported")

    @cached_property
    def fixed_places(self) -> list[int]:
        return [at for at, parameter in enumerate(self._parameters) if parameter.name in self.fixed]

    @cached_property
    def sized_places(self) -> list[int]:
        return [at for at, parameter in enumerate(self._parameters) if parameter.name in self.sized]

    def __call__(
        self, site: Site, inputs: Sequence[OnnxValue | None], attributes: dict[str, Any]
    ) -> OnnxValue | list[OnnxValue]:
        self.check_attributes(attributes)
        for name, value in zip(self.input_names, inputs, strict=False):
            if value and (ranks := self.ranks.get(name)) and value.rank not in ranks:
                wanted = " or ".join(map(str, ranks))
                raise UnsupportedError(f"its input {name} has {value.rank} axes, not {wanted}")
        fixed = {at: x.array for at, x in enumerate(inputs) if x and at in self.fixed_places}

        def convert(given: Inputs, dtypes: Types, values: Mapping[str, Any]) -> list[OnnxValue]:
            arguments = [fixed.get(at, value) for at, value in enumerate(given)]
            return list(as_list(self.function(replace(site, dtypes=dtypes), *arguments, **values)))

        tensors = [None if at in fixed else x for at, x in enumerate(inputs)]
        with site.errors_as_refusals():
            if self.knows_types:
                return convert(tensors, site.dtypes, attributes)
            is_moving = self.is_moving and attributes.get("reduction", "none") == "none"
            wide = np.dtype(np.float32)
            dtypes = [wide if at in self.statistics else x for at, x in enumerate(site.dtypes)]
            return convert_carried(convert, tensors, dtypes, attributes, is_moving=is_moving)


CONVERTERS: dict[str, Converter] = {}
# ONNX Runtime's own operators, by domain and name. ONNX neither checks nor infers these.
CONTRIB: dict[str, Converter] = {}
# The operators on sequences and optionals, and those with a body. ONNX infers neither for us.
CONTAINERS: dict[str, Converter] = {}
LOOPS: dict[str, Converter] = {}

# These are replaced by the simpler operators that ONNX itself defines them with.
EXPANDED = frozenset(
    {
        "Attention",
        "BlackmanWindow",
        "CenterCropPad",
        "DynamicQuantizeLinear",
        "GeGLU",
        "HammingWindow",
        "HannWindow",
        "MeanVarianceNormalization",
        "NegativeLogLikelihoodLoss",
        "RMSNormalization",
        "RotaryEmbedding",
        "Shrink",
        "SoftmaxCrossEntropyLoss",
        "SwiGLU",
        "Swish",
        "ThresholdedRelu",
    }
)


def converts(
    *op_types: str,
    fixed: str = "",
    sized: str = "",
    note: str = "",
    ranks: Mapping[str, Collection[int]] | None = None,
    knows_types: bool = False,
    statistics: Collection[int] = (),
    table: dict[str, Converter] = CONVERTERS,
) -> Callable[[Function], Function]:
    """Register a converter for these operators. `note` tells the docs what it lacks."""

    def register(function: Function) -> Function:
        for op_type in op_types:
            table[op_type] = Converter(
                function,
                tuple(fixed.split()),
                tuple(sized.split()),
                note,
                ranks or {},
                knows_types or table is CONTAINERS or table is LOOPS,
                op_type in MOVING_OPERATORS,
                statistics,
            )
        return function

    return register


def converts_contrib(
    full_name: str, *, ranks: str = "", **options: Any
) -> Callable[[Function], Function]:
    """Register a converter for one of ONNX Runtime's own operators.

    `ranks` has the numbers of axes that inputs may have, as in "query:3 mask:1,2".
    """
    pairs = (each.split(":") for each in ranks.split())
    allowed = {name: [int(count) for count in counts.split(",")] for name, counts in pairs}
    return converts(full_name, ranks=allowed, table=CONTRIB, **options)


def needs(extension: str) -> str:
    """Return the sentence with which a converter's note names an extension."""
    return f"Needs the extension `{extension}`."


def in_float32(function: Callable[..., OnnxValue]) -> Callable[..., OnnxValue]:
    """Compute in float32 and return the first input's type, so that only the result is rounded."""

    @wraps(function)
    def widened(site: Site, *inputs: Any, **attributes: Any) -> OnnxValue:
        wide = (x.cast(DataType.FLOAT32) if isinstance(x, OnnxValue) else x for x in inputs)
        return function(site, *wide, **attributes).cast(inputs[0].data_type)

    return widened
