"""JSON in and out."""

import json
import math
import sys
from collections import Counter
from typing import Any

import numpy as np

from webnn_server.app.errors import InvalidError, UnreadableError, shown
from webnn_server.app.settings import Limits

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
# A parsed list or object takes about as much memory as this many numbers.
_CONTAINER_WEIGHT = 4


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing a name that occurs twice."""
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidError(f"the name {shown(name)} is defined twice in one JSON object")
    return members


def _float(text: str) -> float:
    """Parse a JSON number, refusing one that overflows to infinity.

    As a Python callback, it also lets other threads run while a long list is parsed.
    """
    if math.isinf(number := float(text)):
        raise InvalidError(f'no type holds {shown(text)}; write "Infinity" if that is meant')
    return number


def _integer(text: str) -> float:
    if len(text) > sys.float_info.max_10_exp:
        return _float(text)
    return -0.0 if text == "-0" else int(text)


def _depth(text: bytes | bytearray) -> int:
    """Return how deeply the brackets outside strings are nested."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return int(np.cumsum(opens.view(np.int8) * 2 - 1, dtype=np.int32).max(initial=0))


def _syntax_message(error: json.JSONDecodeError) -> str:
    rest, before = error.doc[error.pos : error.pos + 20], error.doc[: error.pos].rstrip()
    if before.endswith(",") and rest[:1] in ("]", "}"):  # Python 3.13 says so itself
        return str(json.JSONDecodeError("Illegal trailing comma", error.doc, len(before) - 1))
    return f"{error}; found {shown(rest) if rest else 'the end of the text'}"


def _check_limits(text: bytes | bytearray, limits: Limits) -> None:
    """Refuse text that has too many values or is nested too deeply, before it is parsed."""
    containers = text.count(b"[") + text.count(b"{")
    values = text.count(b",") + _CONTAINER_WEIGHT * containers
    limits.require("max_json_values", values, "the JSON has about {} values")
    if containers > limits.max_json_depth:
        limits.require("max_json_depth", _depth(text), "the JSON is nested {} deep")


def loads(text: str | bytes | bytearray, limits: Limits | None = None) -> Any:
    """Parse a client's JSON within `limits`. Every fault raises a `ServiceError`."""
    if limits:
        _check_limits(text.encode(errors="replace") if isinstance(text, str) else text, limits)
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=_integer, parse_float=_float)
    except json.JSONDecodeError as error:
        raise UnreadableError(f"not valid JSON: {_syntax_message(error)}") from None
    except ValueError as error:
        raise UnreadableError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise UnreadableError("the JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()
