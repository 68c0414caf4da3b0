"""Parses `NAME=SIZE`, for `--dim`, the query parameter `dim`, and an import over the socket."""

from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

from webnn_server.app.errors import InvalidError, shown
from webnn_server.ops.sizes import MAX_DIMENSION


def split_assignment(text: str, known_names: Container[str] = ()) -> tuple[str, str]:
    """Split `NAME=VALUE` at its last `=`, and drop the spaces around each part.

    A name among `known_names` keeps its spaces. The name is empty if the text has none.
    """
    name, _, value = text.rpartition("=")
    return name if name in known_names else name.strip(), value.strip()


def _parse_number(text: str) -> float | None:
    with suppress(ValueError):
        return int(text)  # tried first, since a float would round a large int64
    with suppress(ValueError):
        return float(text)
    return None


def parse_sizes(
    assignments: Iterable[str], dimensions: Container[str] = (), values: Container[str] = ()
) -> dict[str, Any]:
    """Return the size that each `NAME=SIZE` gives its name.

    If the graph is at hand, `dimensions` are its named dimensions, and `values` are the names of
    the tensor elements that decide its shapes. Those may be any number, not only a size.
    """
    sizes: dict[str, float] = {}
    for assignment in assignments:
        name, text = split_assignment(assignment, dimensions)
        number = _parse_number(text)
        if name in values:
            if number is None:
                raise InvalidError(f"dim is {shown(assignment)}; {shown(name)} needs a number")
        elif name and number is not None and 0 <= number <= MAX_DIMENSION and number % 1 == 0:
            number = int(number)
        else:
            raise InvalidError(
                f"dim is {shown(assignment)}; it should be NAME=SIZE, like batch=2, "
                f"with a whole number from 0 to {MAX_DIMENSION}"
            )
        if name in sizes and sizes[name] != number:
            raise InvalidError(f"dim gives {shown(name)} two sizes")
        sizes[name] = number
    return sizes
