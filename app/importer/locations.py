"""Finds the files that hold a model's external data. It works without the `onnx` package."""

import posixpath
import re
from pathlib import Path

from webnn_server.app.store.files import map_file

# An entry of a tensor's `external_data`, as protobuf writes it: the field's tag and length, then
# the key, and the tag and length of the value. The key is sought first, which is much quicker.
_KEY = re.compile(rb"\n\x08location\x12([\x00-\x7f]|[\x80-\xff][\x01-\x7f])")
_FIELD = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")


def normalized(location: str) -> str:
    """Return a data file's location with forward slashes, and without `.` or repeated ones."""
    return posixpath.normpath(location.replace("\\", "/"))


def data_locations(model: Path) -> list[str]:
    """List the locations of a model's data files, relative to its folder.

    It searches the bytes. Parsing would copy every weight into the memory of a server's process.
    """
    with model.open("rb") as file:
        content, found = map_file(file), set()
    for key in _KEY.finditer(content):
        if _FIELD.search(content[max(key.start() - 3, 0) : key.start()]):
            length = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(key[1]))
            found.add(content[key.end() : key.end() + length].decode(errors="replace"))
    return sorted({normalized(location) for location in found})
