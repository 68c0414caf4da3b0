"""Prints operators.py, the builder's typed methods, from the operator table."""

import math
import re
import textwrap
from typing import Any

from webnn_server.app.graph.calls import option_names
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import Operand, Operator
from webnn_server.ops.tensor import MAX_RANK

COMMAND = "python -m webnn_server.app.library.generate > app/library/operators.py"
_START = f'''"""A method for each operator. Do not edit: this file is written by

{COMMAND}
"""

import math
from collections.abc import Sequence
from typing import Literal

from webnn_server.app.library.operand import MLOperand, Recorder
from webnn_server.app.library.values import DataTypeLike


class Operators(Recorder):'''
_SCALARS = {"integer": "int", "number": "float", "boolean": "bool", "string": "str", "null": "None"}
_WIDTH = 100


def python_name(name: str) -> str:
    """Convert a WebNN name to snake_case: convTranspose2d to conv_transpose2d, for example."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.replace("NaN", "Nan")).lower()


def _annotation(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return "DataTypeLike"
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_annotation, choices))
    if "enum" in schema:
        return f"Literal{schema['enum']}"
    if "items" in schema:
        return f"Sequence[{_annotation(schema['items'])}]"
    return _SCALARS[schema["type"]]


def _literal(default: object) -> str:
    if isinstance(default, float) and math.isinf(default):
        return "math.inf" if default > 0 else "-math.inf"
    return repr(tuple(default) if isinstance(default, list) else default)


def _parameter(kind: type[Operator], name: str) -> str:
    is_optional = name not in kind.positional
    if operand := kind.operands.get(name):
        annotation, default = "Sequence[MLOperand]" if operand.is_list else "MLOperand", None
        annotation += " | None" * is_optional
    else:
        schema = kind.model_json_schema()["properties"][name]
        annotation, default = _annotation(schema), schema.get("default")
    return f"{python_name(name)}: {annotation}{f' = {_literal(default)}' * is_optional}"


def _allowed(name: str, operand: Operand) -> str:
    ranks = sorted({operand.min_rank, operand.max_rank})
    types = ", ".join(operand.data_types)
    if operand.same_type_as not in (None, name):
        types = f"the type of `{python_name(operand.same_type_as or '')}`"
    return types if ranks == [0, MAX_RANK] else f"{types}; rank {' to '.join(map(str, ranks))}"


def _filled(text: str, indent: int, hanging: int = 0) -> str:
    first, rest = " " * indent, " " * (indent + hanging)
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=rest)


def _docstring(kind: type[Operator]) -> str:
    title = f"WebNN's `{kind.name}`."
    if kind.is_proposed:
        title = f"`{kind.name}`, from WebNN's dynamic shape proposal."
    elif kind.is_extension:
        title = f"`{kind.name}`, which needs `extensions=True`."
    notes = [_filled(" ".join(kind.__doc__.split()), 8)] if kind.__doc__ else []
    limits = (f"{python_name(name)}: {_allowed(name, x)}" for name, x in kind.operands.items())
    table = "\n".join(_filled(line, 8, 4) for line in limits)
    return "\n\n".join([f'        """{title}', *notes, table]) + '\n        """'


def _bracketed(start: str, items: list[str], end: str, indent: int) -> str:
    """Format `start(items)end` on one line, or on several if it is too long."""
    margin = " " * indent
    if len(line := f"{margin}{start}({', '.join(items)}){end}") <= _WIDTH:
        return line
    unbroken = ", ".join(item.replace(" ", "\0") for item in items) + ","
    lines = textwrap.wrap(unbroken, _WIDTH - indent - 4, break_on_hyphens=False)
    inner = "".join(f"{margin}    {line}\n" for line in lines).replace("\0", " ")
    return f"{margin}{start}(\n{inner}{margin}){end}"


def _method(kind: type[Operator]) -> str:
    options = sorted(option_names(kind), key=lambda name: name == "label")
    first, last = ([_parameter(kind, x) for x in names] for names in (kind.positional, options))
    result = " -> list[MLOperand]:" if kind.returns_list else " -> MLOperand:"
    passed = [f"{name}={python_name(name)}" for name in (*kind.positional, *options)]
    lines = (
        _bracketed(f"def {python_name(kind.name)}", ["self", *first, "*", *last], result, 4),
        _docstring(kind),
        _bracketed(
            "return self._call", [repr(kind.name), *passed], "[0]" * (not kind.returns_list), 8
        ),
    )
    return "\n".join(lines)


def operator_methods() -> str:
    """Return the source of operators.py."""
    return (
        _START + "\n" + "\n\n".join(_method(kind) for _, kind in sorted(OPERATORS.items())) + "\n"
    )


if __name__ == "__main__":
    print(operator_methods(), end="")
