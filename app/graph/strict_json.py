"""JSON in and out."""

import json
from collections import Counter
from typing import Any

from app.errors import InvalidError, UnreadableError, shown


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidError(f"the name {shown(name)} is defined twice in one JSON object")
    return members


def _integer(text: str) -> float:
    return -0.0 if text == "-0" else int(text)


def loads(text: str | bytes | bytearray) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=_integer)
    except ValueError as error:
        raise UnreadableError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise UnreadableError("the JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()
