"""Reads an ONNX file, and the tensors that it keeps in other files."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import numpy_helper

from webnn_server.app.errors import UnreadableError, shown
from webnn_server.app.importer.locations import normalized
from webnn_server.app.store.files import map_file
from webnn_server.ops.tensor import Array

# Where external data comes from: the model's own path, to look beside it, or the content of the
# only files that may be read, by the names that the model knows them by.
DataFiles = Path | Mapping[str, memoryview]
_MISTAKES = (
    (rb"version \S+git-lfs", " but a Git LFS pointer; `git lfs pull` fetches the file"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html)", " but a web page; download the raw file"),
    (rb"(?s).{4}ORTM", " but in ONNX Runtime's own .ort format; give the file it was made from"),
    (rb"\x1f\x8b|PK\x03\x04", " but an archive or a checkpoint; unpack it, or export it to ONNX"),
    (
        rb"(?s).{4}\0{4}\{",
        " but a safetensors file; a bundle needs no import, and weights alone have no graph",
    ),
)


def _content(path: Path) -> bytes | memoryview:
    """Map a file, which spares a copy of all its weights, or read it if it is a pipe."""
    with path.open("rb") as file:
        return memoryview(map_file(file)) if path.is_file() else file.read()


def load_model(source: Path | memoryview) -> onnx.ModelProto:
    """Parse an ONNX file. Its external data is not read until the conversion needs it."""
    model, called = onnx.ModelProto(), source if isinstance(source, Path) else "the file"
    try:
        content = _content(source) if isinstance(source, Path) else source
        model.ParseFromString(content)
    except OSError as error:
        raise UnreadableError(f"cannot read {called}: {error.strerror}") from None
    except DecodeError as error:
        if "alloc" in str(error):  # protobuf has one error for both
            raise MemoryError from None
        model.Clear()
    if not model.graph.output:
        raise UnreadableError(
            f"{called} is not an ONNX model{_describe_mistake(bytes(content[:256]))}"
        )
    return model


def _describe_mistake(start: bytes) -> str:
    """Guess from its first bytes what a file is, to end the message that it is no model."""
    return next((what for mark, what in _MISTAKES if re.match(mark, start)), ", or it is cut short")


class TensorReader:
    """Converts a model's tensors to arrays, whether they are embedded, external or sparse."""

    def __init__(self, files: DataFiles) -> None:
        self._files = files
        self._locations: dict[str, str] = {}  # by the name of the given file that serves each

    def __call__(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        name = tensor.values.name if isinstance(tensor, onnx.SparseTensorProto) else tensor.name
        try:
            if isinstance(tensor, onnx.SparseTensorProto):
                return self._sparse(tensor)
            return self._dense(tensor)
        except (onnx.checker.ValidationError, ValueError, TypeError, LookupError) as error:
            raise UnreadableError(f"cannot read the tensor {shown(name)}: {error}") from None

    def embed(self, node: onnx.NodeProto) -> None:
        """Copy the external data of a node's attributes into the node.

        ONNX's own code would look for that data in the working folder.
        """
        for attribute in node.attribute:
            tensors = [attribute.t, *attribute.tensors]
            for sparse in attribute.sparse_tensor, *attribute.sparse_tensors:
                tensors += [sparse.values, sparse.indices]
            for tensor in tensors:
                if tensor.data_location == onnx.TensorProto.EXTERNAL:
                    tensor.CopyFrom(numpy_helper.from_array(self(tensor), tensor.name))

    def _sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, places = self._dense(tensor.values), self._dense(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        at = tuple(places.T) if places.ndim == 2 else np.unravel_index(places, dense.shape)
        dense[at] = values
        return dense

    def _dense(self, tensor: onnx.TensorProto) -> Array:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = self._bytes({entry.key: entry.value for entry in tensor.external_data})
            tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        return numpy_helper.to_array(tensor)

    def _bytes(self, place: Mapping[str, str]) -> bytes:
        location = normalized(place.get("location", ""))
        source, start = self._source(location), int(place.get("offset", 0))
        try:
            size = source.stat().st_size if isinstance(source, Path) else len(source)
            end = start + int(place["length"]) if "length" in place else size
            if not 0 <= start <= end <= size:
                raise ValueError(
                    f"it lies at bytes {start} to {end} of {shown(location)}, which has {size}; "
                    "the file is cut short, or it belongs to another model"
                )
            if not isinstance(source, Path):
                return bytes(source[start:end])
            with source.open("rb") as file:
                file.seek(start)
                return file.read(end - start)
        except OSError as error:
            raise ValueError(f"{shown(location)}: {error.strerror}") from None

    def _source(self, location: str) -> Path | memoryview:
        if isinstance(self._files, Path):
            return _find_beside(self._files, location)
        # An upload's file name has no folder.
        name = location if location in self._files else posixpath.basename(location)
        if name not in self._files or self._locations.setdefault(name, location) != location:
            given = ", ".join(map(shown, self._files)) or "none"
            raise ValueError(f"it is in the file {shown(location)}; the data files given: {given}")
        return self._files[name]


def _linked_folder(path: Path) -> Path:
    """Return the folder that a link points into. Its entry there may be a further link."""
    return (path.parent / path.readlink() if path.is_symlink() else path).parent.resolve()


def _find_beside(model: Path, location: str) -> Path:
    """Return the path of an external data file, which must be in the model's folder.

    It may be a link into the folder that the model's own link leads to, as in Hugging Face's cache.
    """
    if location.split("/")[0] in ("", ".."):
        raise ValueError(f"its file {shown(location)} is outside the model's folder")
    if not (model.parent / location).is_file():
        raise ValueError(f"it is in the file {shown(location)}, which is not beside the model")
    path = (model.parent / location).resolve()
    is_fellow_link = _linked_folder(model.parent / location) == _linked_folder(model)
    if not (path.is_relative_to(model.parent.resolve()) or (model.is_symlink() and is_fellow_link)):
        raise ValueError(f"its file {shown(location)} is a link out of the model's folder")
    return path
