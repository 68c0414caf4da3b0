"""What a session tells about its model, in ONNX Runtime's words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from webnn_server.app.importer.values import is_carried

Shape = list[int | str | None]
_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. `shape` is empty for a scalar, and also where no rank is declared."""

    name: str
    type: str
    shape: Shape


@dataclass(frozen=True)
class ModelMetadata:
    """The descriptive fields of an ONNX file."""

    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 2**63 - 1  # how ONNX Runtime says that there is none
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Port:
    """The type and the shape of an input or an output. Each is None if the file leaves it out."""

    dtype: np.dtype[Any] | None
    shape: Shape | None

    def refined(self, imported: "Port") -> "Port":
        """Return a declared output, with the type and the fixed sizes that the import has found."""
        if self.dtype is not None and is_carried(self.dtype):  # the graph gives a wider type
            imported = Port(self.dtype, imported.shape)
        if self.shape is None or len(self.shape) != len(found := imported.shape or []):
            return imported
        sizes = zip(self.shape, found, strict=True)
        return Port(imported.dtype, [new if isinstance(new, int) else old for old, new in sizes])

    def as_node_arg(self, name: str) -> NodeArg:
        """Describe it as ONNX Runtime does, with a type such as "tensor(float)"."""
        numpy_name = "undefined" if self.dtype is None else self.dtype.name
        onnx_name = _TYPE_NAMES.get(numpy_name, numpy_name.replace("_", ""))
        return NodeArg(name, f"tensor({onnx_name})", list(self.shape or ()))


@dataclass(frozen=True)
class Signature:
    """A model's inputs, the inputs that have a default, its outputs, and its metadata."""

    inputs: dict[str, Port]
    defaults: dict[str, Port]
    outputs: dict[str, Port]
    metadata: ModelMetadata
