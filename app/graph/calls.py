"""One operator's JSON to a call from the operator table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from webnn_server.app.errors import InvalidError, Path, lookalike_hint, shown
from webnn_server.app.graph.documents import OperatorDocument, explain
from webnn_server.app.graph.inference import Inference
from webnn_server.app.graph.model import Node, as_list, message_prefix, resolve
from webnn_server.app.graph.shape_values import ShapeValues
from webnn_server.ops import OPERATORS
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.loops import LOOP_OPERATORS
from webnn_server.ops.operator import Operator
from webnn_server.ops.tensor import Descriptor


@cache
def option_names(kind: type[Operator]) -> tuple[str, ...]:
    """Return the keys that an operator's `options` may have."""
    fields = (field.alias or name for name, field in kind.model_fields.items())
    return tuple(name for name in (*kind.operands, *fields) if name not in kind.positional)


def closest_operator(name: str) -> str | None:
    """Return the operator whose name is nearest to `name`, ignoring case and underscores."""
    known = {operator.lower(): operator for operator in OPERATORS}
    close = get_close_matches(name[:64].lower().replace("_", ""), known, n=1)
    return known[close[0]] if close else None


@dataclass
class WrittenCall:
    """An operator call as a client wrote it, before it is checked.

    `values` has the arguments by name, and `places` has the path to each in the operator's JSON.
    """

    kind: type[Operator]
    values: dict[str, Any]
    places: dict[str, Path]

    def error(self, message: str, argument: str | None = None, *deeper: str | int) -> InvalidError:
        """Build an error about this call that points at `argument`, or at a part of it."""
        path = (*self.places.get(argument or "", ()), *deeper)
        return InvalidError(
            message_prefix(self.kind.name, self.values.get("label")) + message, path
        )

    @classmethod
    def read(cls, document: OperatorDocument) -> "WrittenCall":
        """Match an operator's JSON arguments, by name or by position, to its parameters."""
        if not (kind := OPERATORS.get(document.name) or LOOP_OPERATORS.get(document.name)):
            close = closest_operator(document.name)
            advice = f"did you mean {close}?" if close else "GET /v1/limits lists the operators"
            raise InvalidError(f"unknown operator {shown(document.name)}; {advice}", ("name",))
        call = cls(kind, {}, {})
        entries: list[tuple[str, Any, Path]] = []
        if isinstance(document.arguments, dict):
            entries = [
                (key, value, ("arguments", key)) for key, value in document.arguments.items()
            ]
        else:
            parameters = iter(call.kind.positional)
            for index, item in enumerate(document.arguments):
                for key, value in item.items():
                    name = key if key == "options" else next(parameters, f"argument {index}")
                    entries.append((name, value, ("arguments", index, key)))
        for name, value, path in sorted(entries, key=lambda entry: entry[0] != "options"):
            call._add(name, value, path)
        if isinstance(document.arguments, list):
            call._check_order(document.arguments)
        for name in call.kind.positional:
            if call.values.get(name) is None:
                raise call.error(f"the argument {name} is missing", None, "arguments")
        return call

    def _check_order(self, arguments: list[dict[str, Any]]) -> None:
        """Refuse a positional list whose keys name the operator's parameters in another order.

        Other keys are ignored, because WPT's cases do not all use the specification's names.
        """
        parameters = self.kind.positional
        named = [
            (at, key) for at, item in enumerate(arguments) for key in item if key in parameters
        ]
        for (index, key), (_, following) in pairwise(named):
            if parameters.index(key) > parameters.index(following):
                message = (
                    f"the list has {key} before {following}, but a list is read by position, as "
                    f"({', '.join(parameters)}); reorder it, or give arguments as one object"
                )
                raise self.error(message, None, "arguments", index, key)

    def _add(self, name: str, value: Any, path: Path) -> None:
        if name in self.kind.positional:
            self.values[name], self.places[name] = value, path
        elif name != "options":
            takes = ", ".join((*self.kind.positional, "options"))
            raise self.error(f"unexpected {shown(name)}; the arguments are {takes}", None, *path)
        elif isinstance(value, dict):
            self.values.update({key: item for key, item in value.items() if item is not None})
            self.places.update({key: (*path, key) for key in value})
            allowed = option_names(self.kind)
            for key in value:
                if key not in allowed:
                    raise self.error(
                        f"unknown option {shown(key)}; allowed: {', '.join(allowed)}", key
                    )
        elif value is not None:
            raise self.error(f"options is {shown(value)}; it should be an object", None, *path)

    def _operand_names(self, defined: Mapping[str, Descriptor]) -> dict[str, str | tuple[str, ...]]:
        operands: dict[str, str | tuple[str, ...]] = {}
        for parameter, limits in self.kind.operands.items():
            if parameter not in self.values:
                continue
            given = self.values[parameter]
            names = as_list(given)
            if isinstance(given, list) != limits.is_list or not all(
                isinstance(n, str) for n in names
            ):
                wanted = "a list of operand names" if limits.is_list else "an operand's name"
                raise self.error(f"{parameter} is {shown(given)}; it should be {wanted}", parameter)
            for name in names:
                if name not in defined:
                    message = "is not an input, nor the output of an earlier operator"
                    message += lookalike_hint(name, defined)
                    raise self.error(f"{parameter}: {shown(name)} {message}", parameter)
            operands[parameter] = tuple(names) if limits.is_list else given
        return operands

    def check(
        self,
        outputs: tuple[str, ...],
        defined: Mapping[str, Descriptor],
        values: ShapeValues,
        count: Callable[[str], None],
        inference: Inference | None = None,
    ) -> tuple[Node, list[Descriptor]]:
        """Check the call against the operator's rules, and return its node and result types.

        `count` is called with each operand's name, so that a size which depends on data can be
        given a name first: see `Readings.count`.
        """
        operands = self._operand_names(defined)
        attributes = {name: value for name, value in self.values.items() if name not in operands}
        try:
            resolve(operands, count)
            descriptors = resolve(operands, defined.__getitem__)
            first = as_list(next(iter(descriptors.values())))
            self.kind.check_operands(descriptors)
            context = {"data_type": first[0].data_type} if first else None
            operator = self.kind.model_validate(attributes, context=context)
            return (inference or Inference()).of_node(
                Node(operator, operands, outputs), defined, values
            )
        except ArgumentError as error:
            raise self.error(str(error), error.argument) from None
        except ValidationError as error:
            complaint, (argument, *deeper) = explain(error, attributes)
            place = f"{argument}{''.join(f'[{step}]' for step in deeper)}"
            raise self.error(f"{place} {complaint}", str(argument), *deeper) from None
