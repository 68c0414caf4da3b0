"""What runs in a browser."""

from functools import cache
from pathlib import Path

_CONSOLE = Path(__file__).with_name("console")
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# A request only ever picks from this list, so it cannot name a file elsewhere.
CONSOLE_FILES = frozenset(
    path.relative_to(_CONSOLE).as_posix()
    for path in _CONSOLE.rglob("*")
    if path.suffix in _MEDIA_TYPES
)


def console_file(name: str) -> tuple[bytes, str]:
    """Return the content and the media type of one of `CONSOLE_FILES`."""
    path = _CONSOLE / name
    return path.read_bytes(), _MEDIA_TYPES[path.suffix]


@cache
def built(name: str) -> str:
    """A file that `npm run build` wrote. They are committed, so that installing needs no Node."""
    return (Path(__file__).with_name("built") / name).read_text("utf-8")
