"""Prints docs/onnx-operators.md from the table of converters."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable

import onnx

from webnn_server.app.importer.converters import CONVERTERS
from webnn_server.app.importer.table import CONTAINERS, CONTRIB, EXPANDED, LOOPS
from webnn_server.app.markdown import markdown_table


def _listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names)) + ".", 100)


def _inputs(name: str, places: list[int]) -> str:
    inputs = onnx.defs.get_schema(name).inputs
    return ", ".join(f"`{inputs[at].name}`" for at in places if at < len(inputs))


def _grouped(rows: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Join the rows that differ only in their first column, the operator's name."""
    names = defaultdict(list)
    for name, *columns in rows:
        names[tuple(columns)].append(name)
    return [(", ".join(group), *columns) for columns, group in names.items()]


def operator_list() -> str:
    conditions = (
        (
            name,
            _inputs(name, converter.fixed_places),
            _inputs(name, converter.sized_places),
            converter.note,
        )
        for name, converter in sorted(CONVERTERS.items())
        if converter.fixed or converter.sized or converter.note
    )
    contrib = ((name, converter.note) for name, converter in sorted(CONTRIB.items()))
    headings = ("Operator", "Must be constant", "Gives sizes", "Note")
    return f"""# ONNX operators

<!-- Written by: python -m webnn_server.app.importer.operator_list > docs/onnx-operators.md -->

Use this page to check whether [the importer](onnx.md) supports your model. It takes the \
{len(CONVERTERS) + len(EXPANDED)} operators
of the next two lists, in [these types](onnx.md#types). It also takes a model's own functions, and
any other operator whose inputs are all constants.

## Converted

{_listed(CONVERTERS)}

## Replaced by ONNX's own definition

{_listed(EXPANDED)}

## Branches, loops, sequences and optionals

These are supported too, with [some limits](onnx.md#branches-and-loops):

{_listed(name for name in ("If", *LOOPS, *CONTAINERS) if name.isalpha())}

## Conditions

An input under "Must be constant" has to be known on import. One under "Gives sizes" may depend on a
call's data, at the cost of [a read-back](graphs.md#sizes-from-the-data). The importer turns on any
[extension](operators.md#extensions) that an operator needs.

{markdown_table(headings, _grouped(conditions))}
## ONNX Runtime's own operators

Models that ONNX Runtime has quantized or optimised use these {len(CONTRIB)} operators. They give \
the results of
its CPU provider, and accept open dimensions. Norms, activations, products and attention compute in
float32 and round once, and weights stay quantized on the device. The importer refuses any
attribute, input or output that it cannot honour.

{markdown_table(("Operator", "Note"), _grouped(contrib))}"""


if __name__ == "__main__":
    print(operator_list(), end="")
