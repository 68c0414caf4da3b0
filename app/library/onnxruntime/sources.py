"""A session's model file, and the graphs that are imported from it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from webnn_server.app.engine.imports import file_version
from webnn_server.app.engine.sources import mapped
from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.bundle import is_bundle, read_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.declared import declared_defaults, declared_sizes
from webnn_server.app.importer.files import DataFiles, load_model
from webnn_server.app.importer.model import convert_model
from webnn_server.app.importer.problems import ChoicesWantedError
from webnn_server.app.library.onnxruntime.metadata import ModelMetadata, Port, Signature
from webnn_server.app.library.onnxruntime.options import (
    data_folder,
    float64_as_float32,
    overridden_sizes,
)
from webnn_server.ops.tensor import Descriptor

Axis = tuple[str, int]  # an input's name, and one of its axes
_MOST_COPIED_BYTES = 16 << 20
_MOST_SETTINGS = 16  # the most elements that the importer would ask for as a constant


class Variant(NamedTuple):
    """What an import takes from a run's inputs. For most models that is nothing."""

    ranks: tuple[tuple[str, int], ...] = ()
    sizes: tuple[tuple[Axis, int], ...] = ()
    constants: tuple[bytes, ...] = ()  # serialized tensors, each with its input's name


def ports_of(graph: Graph, descriptors: Mapping[str, Descriptor]) -> dict[str, Port]:
    """Describe a graph's inputs or outputs, in the types that ONNX Runtime would use."""
    return {
        name: Port(
            np.dtype(bool) if name in graph.booleans else x.data_type.numpy, x.to_json()["shape"]
        )
        for name, x in descriptors.items()
    }


def _declared_port(info: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> Port:
    def size_of(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
        if dimension.HasField("dim_value"):
            return dimension.dim_value if dimension.dim_value >= 0 else None
        return sizes.get(dimension.dim_param, dimension.dim_param or None)

    tensor, dtype = info.type.tensor_type, None
    with suppress(KeyError):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Port(dtype, list(map(size_of, tensor.shape.dim)) if tensor.HasField("shape") else None)


def _metadata(model: onnx.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        model.producer_name,
        model.graph.name,
        model.graph.doc_string,
        model.domain,
        model.doc_string,
        model.model_version if model.HasField("model_version") else ModelMetadata.version,
        {entry.key: entry.value for entry in model.metadata_props},
    )


def _fix_sizes(graph: onnx.GraphProto, sizes: Mapping[Axis, int]) -> dict[str, int]:
    """Write sizes into the inputs' shapes, and return them by the names that they replace."""
    inputs, named = {info.name: info for info in graph.input}, {}
    for (name, axis), size in sizes.items():
        dimension = inputs[name].type.tensor_type.shape.dim[axis]
        if dimension.dim_param:
            named[dimension.dim_param] = size
        dimension.dim_value = size
    return named


class _ModelFile:
    """A model's bytes, for later imports too. They outlast the file, which may be temporary."""

    def __init__(self, given: bytes | Path) -> None:
        content = given if isinstance(given, bytes) else mapped(given)
        self._content = content[:] if len(content) <= _MOST_COPIED_BYTES else content
        self.path = given if isinstance(given, Path) else None
        self._version = file_version(self.path) if self.path else ""

    def content(self) -> memoryview:
        """Return the bytes. Those of a large file are a mapping, which a write would change."""
        is_mapped = not isinstance(self._content, bytes)
        if is_mapped and self.path and file_version(self.path) not in (self._version, ""):
            raise InvalidError(f"{self.path} has changed since the session opened; open another")
        return memoryview(self._content)


def _not_a_tensor(name: str) -> InvalidError:
    return InvalidError(
        f"{shown(name)} is a sequence or an optional, which a session cannot take or give; "
        "`webnn-server import` turns it into tensors"
    )


class Source:
    """An ONNX file or a bundle. `signature` describes it, and `graph` imports it."""

    def __init__(self, given: bytes | Path, options: Any) -> None:
        self._file = _ModelFile(given)
        self._data: DataFiles = {}
        self._choices = Choices(float64_as_float32=float64_as_float32(options))
        self._overrides: dict[Axis, int] = {}
        # What the importer has asked to be fixed.
        self._wanted_axes: frozenset[Axis] = frozenset()
        self._wanted_constants: frozenset[str] = frozenset()
        self._parsed: onnx.ModelProto | None = None  # kept for the first import only
        self._is_bundle = is_bundle(self._file.content())
        if self._is_bundle:
            graph = self.graph(Variant())
            assert graph
            inputs, outputs = ports_of(graph, graph.inputs), ports_of(graph, graph.outputs)
            metadata = ModelMetadata(custom_metadata_map=dict(graph.metadata))
            self.signature = Signature(inputs, ports_of(graph, graph.optional), outputs, metadata)
            return
        if isinstance(given, Path):
            self._data = given
        elif folder := data_folder(options):
            self._data = folder / "model.onnx"
        self._parsed = model = load_model(self._file.path or self._file.content())
        for port in (*model.graph.input, *model.graph.output):
            if port.type.HasField("sequence_type") or port.type.HasField("optional_type"):
                raise _not_a_tensor(port.name)
        self._overrides = overridden_sizes(options, model.graph)
        self.signature = self._describe(model)

    def variant_for(self, feeds: Mapping[str, Any]) -> Variant:
        """Return what an import must know of a run with these arrays."""
        # ONNX Runtime takes any rank for a scalar too.
        ranks = {
            name: feeds[name].ndim
            for name, port in self.signature.inputs.items()
            if port.shape is None or (not port.shape and feeds[name].ndim and not self._is_bundle)
        }
        axes = {(name, axis) for name, axis in self._wanted_axes if axis < feeds[name].ndim}
        for name, rank in ranks.items():
            if feeds[name].dtype.kind in "iu" and feeds[name].size <= _MOST_SETTINGS:
                axes.update((name, axis) for axis in range(rank))  # it may be a shape
        constants = self._wanted_constants & feeds.keys()
        return Variant(
            tuple(ranks.items()),
            tuple(((name, axis), feeds[name].shape[axis]) for name, axis in sorted(axes)),
            tuple(
                onnx.numpy_helper.from_array(np.asarray(feeds[name]), name).SerializeToString()
                for name in sorted(constants)
            ),
        )

    def graph(self, variant: Variant) -> Graph | None:
        """Import a variant. Return None if more must be fixed, which `variant_for` then does."""
        if self._is_bundle:
            return read_bundle(self._file.content())
        model, self._parsed = self._parsed or load_model(self._file.content()), None
        graph, ranks = model.graph, dict(variant.ranks)
        for info in graph.input:
            if info.name in ranks:
                info.type.tensor_type.shape.CopyFrom(
                    onnx.TensorShapeProto(dim=[{}] * ranks[info.name])
                )
        _fix_sizes(graph, self._overrides | dict(variant.sizes))
        for tensor in map(onnx.TensorProto.FromString, variant.constants):
            for entries in graph.input, graph.initializer:
                for at in reversed(range(len(entries))):
                    if entries[at].name == tensor.name:
                        del entries[at]
            graph.initializer.append(tensor)
        try:
            converted = convert_model(model, self._choices, self._data)
        except ChoicesWantedError as error:
            if not self._learn(graph, error.wants):
                raise
            return None
        # An output that declares no type shows only now that it is a sequence.
        if missing := self.signature.outputs.keys() - converted.outputs.keys():
            raise _not_a_tensor(min(missing))
        self._wanted_constants |= self.signature.defaults.keys() - converted.optional.keys()
        return converted

    def _learn(self, graph: onnx.GraphProto, wants: Mapping[str, list[str]]) -> bool:
        """Note what a refused import asks for, and return whether any of it is new."""
        before = self._wanted_axes, self._wanted_constants
        self._wanted_constants |= self.signature.inputs.keys() & wants["set"]
        self._wanted_axes |= {
            (info.name, axis)
            for info in graph.input
            for axis, size in enumerate(declared_sizes(info, {}))
            if info.name in self.signature.inputs
            if size in wants["dim"] or f"{info.name}:{axis}" in wants["dim"]
        }
        return before != (self._wanted_axes, self._wanted_constants)

    def _describe(self, model: onnx.ModelProto) -> Signature:
        graph, overridable = model.graph, declared_defaults(model)
        sizes = _fix_sizes(graph, self._overrides)
        constants = {x.name for x in graph.initializer}
        constants |= {x.values.name for x in graph.sparse_initializer}
        ports = {info.name: _declared_port(info, {}) for info in graph.input}
        inputs = {name: port for name, port in ports.items() if name not in constants}
        defaults = {name: port for name, port in ports.items() if name in overridable}
        outputs = {info.name: _declared_port(info, sizes) for info in graph.output}
        return Signature(inputs, defaults, outputs, _metadata(model))
