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

Look up an operator's signature here when you write [a graph](api.md#graphs). The server has all
{len(_STANDARD)} operators of [WebNN](https://www.w3.org/TR/webnn/), the [proposed](#proposed) \
ones, marked ‡,
and its own [extensions](#extensions), marked †. `GET /v1/limits` gives their types and ranks as
JSON. [Testing](testing.md#accuracy) covers accuracy, and results that the specification leaves
open.

- An operand may have any rank from 0 to {MAX_RANK}, unless one is given. `= x` means the type of \
`x`.
- An option is followed by its default, and then by any other choices. Every operator also takes
  the option `label`, which appears in errors and profiles.
- Every operator accepts [named dimensions](graphs.md#named-dimensions). The `steps` of `gru` and
  `lstm` may be a dimension's name, so that the input decides their number.

The tables use these names for groups of data types:
"""
_NOTES = {
    "Extensions": """These operators are not part of WebNN, and need `"extensions": true` in the \
graph.
See [Branches](graphs.md#branches) for `branch`, and [Checking inputs](graphs.md#checking-inputs)
for `requireRange` and `requireSize`.

- `atan`, `cosh` and `bitwiseAnd` work element by element.
- `argSort` gives the indices that sort an axis. The sort is stable, and NaN is the greatest value.
- `bitCast` reads each element's bits as another type of the same width.
- `cumulativeProduct` and `cumulativeLogSumExp` work like `cumulativeSum`. A float product
  overflows only where the result itself does.
- `groupedMatmul` multiplies each row of `a` by the matrix of `b` that its index picks, as in a
  mixture of experts. `a` is [tokens, picks or 1, depth], `b` is [groups, depth, columns], `indices`
  is [tokens, picks], and the result is [tokens, picks, columns]. It reads only the picked matrices,
  and a quantized `b` stays quantized.
- `linearAttention` keeps a `state` of [batch, head, depth, width], with a depth of at most 512. The
  other operands are [batch, token, head, size]. For each token, it multiplies the state by `decay`,
  adds the outer product of `key` and `value`, and outputs `query` · state. With `beta`, the value
  is first replaced by `beta` · (`value` − `key` · state). It also returns the last state and, with
  `returnSequence`, every state.
- `nonMaxSuppression` gives a row of batch, class and box for each box that ONNX's operator would
  select. `boxes` is [batch, count, 4], with each box's two lower coordinates first, and `scores` is
  [batch, classes, count]. `count` is at most 4,194,304.
- `nonZero` gives a column of coordinates for each element that is not 0, in row-major order.
- `random` fills its input's shape with numbers that are uniform in [0, 1), or standard normal. With
  a `seed`, every call gives the same numbers. They come from Threefry-2x32, and are not for
  secrets.
- `roiAlign` works like ONNX's operator. A box is x1, y1, x2, y2, with pixel centres at whole
  numbers, and `atLeastAPixel` widens it to 1. `samplingRatio` is at most 1,024, and 0 takes about
  one sample per pixel.
- `scatterReduce` works like `scatterND`, but combines each element with all the updates to it.
  Every run gives the same bits.
- `unique` gives the distinct values. Name up to three more outputs to get their first indices, the
  inverse indices and the counts. Their number is
  [a size from the data](graphs.md#sizes-from-the-data).

""",
    "Proposed": """These operators come from WebNN's dynamic shape proposal, and may change with \
it. Each `…Dynamic`
operator works like its static counterpart, but takes its sizes as operands. Those operands, and the
operands of `range`, must be [computed from `shape` and constants](graphs.md#shapes-as-data), unless
the graph has `extensions`. Where the proposal is silent, the server does this:

- `modulusFloor` has the sign of `b`, and `modulusTruncate` that of `a`. Modulo 0, an integer gives
  0 and a float gives NaN.
- `range` has `ceil((limit - start) / delta)` elements, or none. For floats that quotient is taken
  in float64, so the last element may round to `limit`. A `delta` of 0 is refused.
- `squeeze` needs `axes` if a named dimension might be 1, since ranks must be known. With an empty
  list it removes nothing.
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
        family = "Extensions" if kind.is_extension else family
        mark = "†" * kind.is_extension + "‡" * kind.is_proposed
        families[family][_columns(kind)].append(f"**{name}**{mark}")
    sets = ((name, ", ".join(operand.data_types)) for name, operand in _TYPE_SETS.items())
    parts = [_INTRODUCTION, markdown_table(("Name", "Data types"), sets)]
    for family, rows in sorted(families.items(), key=lambda item: (item[0] in _NOTES, item[0])):
        table = markdown_table(
            ("Operator", "Arguments", "Operands", "Options", "Results"),
            ((", ".join(names), *columns) for columns, names in rows.items()),
        )
        parts.append(f"## {family}\n\n{_NOTES.get(family, '')}{table}")
    return "\n".join(parts)


if __name__ == "__main__":
    print(operator_page(), end="")
