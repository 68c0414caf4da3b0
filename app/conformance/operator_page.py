"""Prints docs/operators.md from the operator table."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from webnn_server.app.graph.calls import option_names
from webnn_server.app.graph.tensors import spell_number
from webnn_server.app.markdown import markdown_table
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import ANY, FLOATS, INDICES, SIGNED, SUMMABLE, Operand, Operator
from webnn_server.ops.tensor import MAX_RANK

_TYPE_SETS = {"float": FLOATS, "signed": SIGNED, "summable": SUMMABLE, "any": ANY, "index": INDICES}
_STANDARD = [kind for kind in OPERATORS.values() if not (kind.is_extension or kind.is_proposed)]
_INTRODUCTION = f"""# Operators

<!-- Written by: python -m webnn_server.app.conformance.operator_page > docs/operators.md -->

The {len(_STANDARD)} operators of [WebNN](https://www.w3.org/TR/webnn/),
the [proposed](#proposed) ones marked ‡, and the extensions marked †. Only the extensions need
`"extensions": true` in the graph. `GET /v1/limits` gives the same types and ranks as JSON.
[Testing](testing.md#accuracy) has the accuracy, and the results that the specification leaves open.

An operand without a rank may have any from 0 to {MAX_RANK}, and one marked `= x` has the type of
`x`. Options are given with their default first. Every operator also takes the option `label`.

Every operator takes operands with [named dimensions](dimensions.md). Only `unique` pins its
input's sizes, which costs a compile for each shape. `gru` and `lstm` loop over their steps, so
`steps` may be a dimension's name, which leaves the count to the input.
"""
_NOTES = {
    "Decisions": """`branch` gives one of its two options, and computes only that one. See
[Decisions at run time](decisions.md).

""",
    "Proposed": """These come from WebNN's dynamic shape proposal, and may change with it. They \
need no `extensions`.
The operands of `range`, and those after a `…Dynamic` operator's `input`, must come from `shape` and
constants; only [with `extensions`](decisions.md) may they come from data.
The proposal leaves the following open:

- `modulusFloor` has the sign of `b`, and `modulusTruncate` that of `a`. Modulo 0, an integer gives
  0 and a float NaN.
- `range` has `ceil((limit - start) / delta)` elements, or none. For floats that quotient is taken
  in float64, so the last element may round to `limit`. A `delta` of 0 is refused.
- `squeeze` without `axes` is refused if a named dimension may or may not be 1. With an empty list
  it removes nothing.
- `padDynamic` takes the `mode` and `value` of `pad`.

""",
}


def _limits(own_name: str, operand: Operand) -> str:
    names = [name for name, known in _TYPE_SETS.items() if known.data_types == operand.data_types]
    types = "/".join([*(names or operand.data_types), *(f"{t}†" for t in operand.extension_types)])
    if operand.same_type_as not in (None, own_name):
        types = f"= {operand.same_type_as}"
    ranks = sorted({operand.min_rank, operand.max_rank})
    return types if ranks == [0, MAX_RANK] else f"{types}, rank {' to '.join(map(str, ranks))}"


def _operands(operands: Iterable[tuple[str, Operand]]) -> str:
    by_limits = defaultdict(list)
    for name, operand in operands:
        by_limits[_limits(name, operand)].append(f"`{name}`")
    return "<br>".join(f"{', '.join(names)}: {limits}" for limits, names in by_limits.items())


def _option(name: str, field: FieldInfo | None) -> str:
    if field is None or field.default is None:
        return f"`{name}`"
    default = spell_number(field.default) if isinstance(field.default, float) else field.default
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    values = [default, *(choice for choice in choices if choice != default)]
    return f"`{name}` {'/'.join(map(json.dumps, values))}".replace('"', "")


def _columns(kind: type[Operator]) -> tuple[str, ...]:
    fields = {field.alias or name: field for name, field in kind.model_fields.items()}
    options = (_option(name, fields.get(name)) for name in option_names(kind) if name != "label")
    return (
        ", ".join(f"`{name}`" for name in kind.positional),
        _operands(kind.operands.items()),
        "<br>".join(options),
        _operands(kind.result_limits().items()),
    )


def operator_page() -> str:
    """Write a table for each family, in which operators with the same signature share a row."""
    families: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, kind in sorted(OPERATORS.items()):
        family = kind.__module__.rpartition(".")[2].replace("_", " ").capitalize()
        mark = "†" * kind.is_extension + "‡" * kind.is_proposed
        families[family][_columns(kind)].append(f"**{name}**{mark}")
    sets = ((name, ", ".join(operand.data_types)) for name, operand in _TYPE_SETS.items())
    parts = [_INTRODUCTION, markdown_table(("Name", "Data types"), sets)]
    for family, rows in sorted(families.items()):
        table = markdown_table(
            ("Operator", "Arguments", "Operands", "Options", "Results"),
            ((", ".join(names), *columns) for columns, names in rows.items()),
        )
        parts.append(f"## {family}\n\n{_NOTES.get(family, '')}{table}")
    return "\n".join(parts)


if __name__ == "__main__":
    print(operator_page(), end="")
