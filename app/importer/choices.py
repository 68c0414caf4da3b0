"""The user's options for an import: `--dim`, `--set`, `--result` and `--float64-as-float32`.

This module must work without the `onnx` package.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from webnn_server.app.errors import InvalidError, ServiceError, shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.assignments import parse_sizes, split_assignment

# A word may come with or without JSON's quotes, since a shell removes them.
_WORD = re.compile(r'"?(-?)\b(true|false|nan|inf|infinity)\b"?', re.IGNORECASE)


@dataclass(frozen=True)
class Choices:
    dimensions: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)  # of inputs, as in a compute's JSON
    results: tuple[str, ...] = ()  # none leaves the model's own outputs
    ranks: Mapping[str, int] = field(default_factory=dict)  # of inputs that declare none
    float64_as_float32: bool = False

    @classmethod
    def read(
        cls, dims: Iterable[str] = (), sets: Iterable[str] = (), results: Iterable[str] = ()
    ) -> "Choices":
        """Parse the flags as they were typed."""
        return cls(parse_sizes(dims), _read_values(sets), tuple(dict.fromkeys(results)))


def _spell_as_json(match: re.Match[str]) -> str:
    sign, word = match[1], match[2].lower()
    if word in ("true", "false"):
        return sign + str(int(word == "true"))
    return '"NaN"' if word == "nan" else f'"{sign}Infinity"'


def _read_values(flags: Iterable[str]) -> dict[str, Any]:
    """Parse each `INPUT=VALUE` into the data that a compute's JSON would give that input."""
    values: dict[str, Any] = {}
    for flag in flags:
        name, text = split_assignment(flag)
        text = _WORD.sub(_spell_as_json, text)
        try:
            listed = strict_json.loads(f"[{text}]")  # so that `1,2` needs no brackets
        except ServiceError:
            listed = []
        if not (name and listed):
            raise InvalidError(
                f"--set is {shown(flag)}; it should be INPUT=VALUE, "
                "with a number, Infinity, NaN, true, false or a list such as [0.5,1]"
            )
        value = listed if len(listed) > 1 else listed[0]
        if values.setdefault(name, value) != value:
            raise InvalidError(f"--set gives {shown(name)} two values")
    return values
