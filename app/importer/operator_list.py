"""Prints docs/onnx-operators.md from the table of converters."""

import textwrap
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
    headings = (
        "Operator",
        "Must be constant",
        "Gives sizes; [read back](decisions.md) if it is data",
        "Note",
    )
    return f"""# ONNX operators

<!-- Written by: python -m webnn_server.app.importer.operator_list > docs/onnx-operators.md -->

[The importer](onnx.md) takes these {len(CONVERTERS) + len(EXPANDED)} operators, in \
[these types](onnx.md#types). It also takes
[`If`](decisions.md#onnx-models), a model's own functions,
and any other operator whose inputs are all constants.

## Loops, sequences and optionals

{_listed(name for name in (*LOOPS, *CONTAINERS) if name.isalpha())}
See [their limits](decisions.md#onnx-models).

## Converted

{_listed(CONVERTERS)}

## Replaced by ONNX's own definition

{_listed(EXPANDED)}

## Conditions

{markdown_table(headings, conditions)}
## ONNX Runtime's own operators

These {len(CONTRIB)} are spelled in WebNN's operators, with open dimensions, and compute what ONNX \
Runtime's CPU
provider does. Norms, activations, products and attention work in float32 and round once. Quantized
weights stay narrow on the device. An attribute, input or output that is not honoured is refused.
So is [a call](onnx.md#when-a-call-is-refused) with a token, a position or a length out of range.

{markdown_table(("Operator", "Note"), contrib)}"""


if __name__ == "__main__":
    print(operator_list(), end="")
