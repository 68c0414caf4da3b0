"""Turns what a user typed for a model into a local file, or into its checked graph."""

import os
from collections.abc import Callable
from pathlib import Path

from webnn_server.app.engine import hub
from webnn_server.app.engine.imports import require_onnx
from webnn_server.app.errors import InvalidError, NotFoundError, UnreadableError
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import is_bundle, read_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import NO_BYTE_LIMIT
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.choices import Choices
from webnn_server.app.settings import HUB_PREFIX
from webnn_server.app.store.files import Content, map_file

Source = str | os.PathLike[str]


def local_file(source: Source) -> Path:
    """Return the file that a path or `hf://OWNER/REPO[@REVISION]/FILE` names.

    A file on the Hub is downloaded with its external data, so never pass a client's text.
    """
    text = os.fspath(source)
    if text.startswith(HUB_PREFIX):
        return hub.fetch(text)
    path = Path(os.path.expanduser(text))  # noqa: PTH111  # Path's own raises for "~nobody"
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f"there is no file {path}{hub.suggestion(text)}") from None
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if path.is_dir():
        raise UnreadableError(f"{path} is a folder; give an ONNX file or a bundle")
    return path


def _unreadable(path: Path, error: Exception) -> UnreadableError:
    return UnreadableError(f"cannot read {path}: {getattr(error, 'strerror', error)}")


def mapped(path: Path) -> Content:
    """Map a file into memory. A pipe gives nothing, since it can be read only once."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return map_file(file)
    except OSError as error:
        raise _unreadable(path, error) from None


def read_graph(
    source: Source,
    choices: Choices | None = None,
    *,
    max_tensor_bytes: int = NO_BYTE_LIMIT,
    progress: Callable[[str, int, int], object] = lambda *_: None,
) -> Graph:
    """Return the checked graph of an ONNX file, a bundle or a `.json` graph, local or on the Hub.

    `choices` and `progress` are for an ONNX file, which is imported in this process.
    """
    path = local_file(source)
    content = mapped(path)
    if not (is_bundle(content) or path.suffix.lower() == ".json"):
        require_onnx()
        from webnn_server.app.importer.model import import_file

        return import_file(path, choices, progress=progress)
    if choices and choices != Choices():
        kind = "a bundle" if is_bundle(content) else "a graph's JSON"
        raise InvalidError(f"{source} is {kind}; only an ONNX file takes these options")
    if is_bundle(content):
        return read_bundle(content, max_tensor_bytes)
    return check_graph(strict_json.loads(content[:]), max_tensor_bytes=max_tensor_bytes)
