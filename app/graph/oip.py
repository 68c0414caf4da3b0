"""Tensors as the Open Inference Protocol writes them, in JSON or with their bytes behind it."""

from collections.abc import Container, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictStr
from pydantic_core import to_json

from webnn_server.app.errors import InvalidError, UnreadableError, lookalike_hint, shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.check import read_data
from webnn_server.app.graph.feeds import sizes_from_shapes
from webnn_server.app.graph.inference import NO_BYTE_LIMIT, size_fault
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.overrides import inputs_among
from webnn_server.app.graph.tensors import Tensor, spell
from webnn_server.ops.parameters import Boolean, Unsigned, UnsignedList
from webnn_server.ops.tensor import Array, DataType, Descriptor

VERSION = "1"
_PIECE_VALUES = 1 << 15
# The parameters that change a request's meaning, each with where it belongs.
_PARAMETER_PLACES = {
    "binary_data_size": "an input",
    "binary_data": "an output",
    "binary_data_output": "the request",
}
# Ignoring these of Triton's would give a wrong answer. Others, such as `priority`, are only hints.
_UNSUPPORTED = {"classification": "classification", "shared_memory_region": "shared memory"}
_MEANINGFUL_PARAMETERS = (*_PARAMETER_PLACES, *_UNSUPPORTED)
_TYPO_SIMILARITY = 0.8


def datatype(data_type: DataType, *, is_boolean: bool = False) -> str:
    """Return the protocol's name for a type. It lacks 4-bit types, so those go as bytes."""
    return "BOOL" if is_boolean else data_type.numpy.name.upper().replace("FLOAT", "FP")


def metadata(name: str, description: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a stored graph's description into the protocol's model metadata."""
    booleans = set(description.get("booleans", ()))
    ports = {
        side: [
            {
                "name": port,
                "datatype": datatype(DataType(described["dataType"]), is_boolean=port in booleans),
                "shape": [size if isinstance(size, int) else -1 for size in described["shape"]],
            }
            for port, described in description[side].items()
        ]
        for side in ("inputs", "outputs")
    }
    return {"name": name, "versions": [VERSION], "platform": "webnn_graph", **ports}


def configuration(
    name: str, description: Mapping[str, Any], notes: Mapping[str, str]
) -> dict[str, Any]:
    """Turn a stored graph's description into Triton's model configuration.

    With a `max_batch_size` of 0, the `dims` are whole shapes, and a client adds no batch axis.
    """
    model = metadata(name, description)
    ports = {
        side: [
            {"name": port["name"], "data_type": f"TYPE_{port['datatype']}", "dims": port["shape"]}
            for port in model[f"{side}s"]
        ]
        for side in ("input", "output")
    }
    # Ultralytics evaluates this as Python, so it must never be anything but a literal of strings.
    parameters = {"metadata": {"string_value": repr(dict(notes))}} if notes else {}
    heading = {"name": name, "platform": model["platform"], "backend": "webnn"}
    return {**heading, "max_batch_size": 0, **ports, "parameters": parameters}


class InferenceParameters(BaseModel):
    """Any others are ignored, unless they look like a misspelling of one that matters."""

    model_config = ConfigDict(extra="allow")

    binary_data_size: Unsigned | None = Field(None, description="Of an input sent as bytes.")
    binary_data: Boolean | None = Field(None, description="Asks for an output as bytes.")
    binary_data_output: Boolean = Field(False, description="The request's default for that.")

    def check(self, place: str, owner: str) -> None:
        """Refuse a parameter that is unsupported, misplaced or misspelled.

        The protocol lets clients and gateways add parameters of their own, so the rest pass.
        """
        given = dict(self)
        for key, feature in _UNSUPPORTED.items():
            if given.get(key):
                raise InvalidError(f"{owner} asks for {feature}, which is not supported")
        for key, home in _PARAMETER_PLACES.items():
            if given[key] and home != place:
                raise InvalidError(f"{owner} has the parameter {key}, which belongs on {home}")
        for key in self.model_extra or ():
            if key not in _UNSUPPORTED and (meant := _misspelled_parameter(key[:64])):
                raise InvalidError(f"{owner} has the parameter {shown(key)}; did you mean {meant}?")


@lru_cache(256)
def _misspelled_parameter(key: str) -> str | None:
    """Return the meaningful parameter that `key` is probably a misspelling of, if any."""
    close = get_close_matches(key.lower(), _MEANINGFUL_PARAMETERS, 1, _TYPO_SIMILARITY)
    return close[0] if close else None


class _WithParameters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    parameters: InferenceParameters | None = None

    def checked_parameters(self, place: str, name: str | None = None) -> InferenceParameters:
        if self.parameters is None:
            return _NO_PARAMETERS
        self.parameters.check(place, place if name is None else shown(name))
        return self.parameters


_NO_PARAMETERS = InferenceParameters.model_construct()


class InferenceOutput(_WithParameters):
    name: StrictStr


class InferenceInput(_WithParameters):
    name: StrictStr
    shape: UnsignedList
    datatype: StrictStr
    data: list[Any] | None = Field(None, description="Flat or nested.")

    def to_tensor(self, wanted: Descriptor, raw: memoryview | None, *, is_boolean: bool) -> Tensor:
        """Read this input from its `data` or from `raw`. A uint8 input takes BOOL and UINT8."""
        name, data_type = shown(self.name), wanted.data_type
        is_sent_as_bool = self.datatype == "BOOL" and data_type is DataType.UINT8
        if self.datatype != datatype(data_type) and not is_sent_as_bool:
            takes = datatype(data_type, is_boolean=is_boolean)
            raise InvalidError(f"{name} is {shown(self.datatype)}; the graph takes {takes}")
        given = Descriptor(DataType.BOOL if is_sent_as_bool else data_type, self.shape)
        if fault := size_fault(given, NO_BYTE_LIMIT):
            raise InvalidError(f"the input {name} {fault}")
        if (raw is None) == (self.data is None):
            raise InvalidError(f"the input {name} needs either data or a binary_data_size")
        array = (
            read_data(self.name, given, self.data).array if raw is None else self._view(given, raw)
        )
        return Tensor(data_type, array.view(data_type.numpy))

    def _view(self, given: Descriptor, raw: memoryview) -> Array:
        in_bytes = Descriptor(DataType(given.data_type.numpy.name), given.shape)
        if len(raw) != in_bytes.byte_length:
            raise InvalidError(
                f"{shown(self.name)} has {len(raw)} bytes; {in_bytes} takes {in_bytes.byte_length}"
            )
        array, (low, high) = Tensor.from_bytes(in_bytes, raw).array, given.data_type.bounds
        if given.data_type.bits == 4 and ((array < low) | (array > high)).any():
            raise InvalidError(f"{shown(self.name)} is {given}, which holds {low} to {high}")
        return array


class InferenceRequest(_WithParameters):
    id: StrictStr | None = None
    model_name: StrictStr | None = Field(None, description="KServe's client repeats the URL's.")
    inputs: list[InferenceInput]
    outputs: list[InferenceOutput] | None = Field(None, description="By default, all.")

    def feeds(self, data: memoryview, graph: Graph) -> dict[str, Tensor]:
        """Read the inputs. `data` has the bytes of those that give their size, in order."""
        shapes = {given.name: given.shape for given in self.inputs}
        if len(shapes) < len(self.inputs):
            raise InvalidError("an input is given twice")
        sizes_from_shapes(shapes, graph)
        inputs = inputs_among(graph, shapes)
        lengths = [x.checked_parameters("an input", x.name).binary_data_size for x in self.inputs]
        if (total := sum(filter(None, lengths))) != len(data):
            raise UnreadableError(
                f"the inputs' binary_data_size adds up to {total}, but {len(data)} bytes follow "
                "the JSON, whose length Inference-Header-Content-Length must give"
            )
        feeds = {}
        for given, length in zip(self.inputs, lengths, strict=True):
            raw, data = (None, data) if length is None else (data[:length], data[length:])
            feeds[given.name] = given.to_tensor(
                inputs[given.name], raw, is_boolean=given.name in graph.booleans
            )
        return feeds

    def wanted(self, outputs: Mapping[str, Descriptor]) -> dict[str, bool]:
        """Return the names of the outputs to give, each with whether it is wanted as bytes."""
        default = self.checked_parameters("the request").binary_data_output
        wanted = {}
        for output in self.outputs or ():
            if output.name not in outputs:
                message = (
                    f"the graph has no output {shown(output.name)}; it has {shown([*outputs])}"
                )
                raise InvalidError(message + lookalike_hint(output.name, outputs))
            is_binary = output.checked_parameters("an output", output.name).binary_data
            wanted[output.name] = default if is_binary is None else is_binary
        return wanted or dict.fromkeys(outputs, default)


def _values(flat: Array) -> Iterator[bytes]:
    """Yield the values as JSON, in pieces. Long integers stay numbers: these clients read them."""
    for first in range(0, flat.size, _PIECE_VALUES):
        piece = flat[first : first + _PIECE_VALUES]
        values = spell(piece) if flat.dtype.kind == "f" else piece.tolist()
        yield b"," * bool(first) + to_json(values)[1:-1]


def write_reply(
    heading: Mapping[str, Any],
    results: Mapping[str, Tensor],
    is_binary: Mapping[str, bool],
    booleans: Container[str],
) -> tuple[list[bytes], list[memoryview]]:
    """Return the pieces of the reply's JSON, and the bytes of the outputs that follow it."""
    text, tensors = [strict_json.dumps(heading)[:-1], b',"outputs":['], []
    for number, (name, binary) in enumerate(is_binary.items()):
        tensor = results[name]
        if name in booleans:
            tensor = Tensor(DataType.BOOL, tensor.array.astype(bool))
        flat = np.ascontiguousarray(tensor.array).reshape(-1)
        entry = {"name": name, "datatype": datatype(tensor.data_type), "shape": tensor.array.shape}
        text += [b"," * bool(number), strict_json.dumps(entry)[:-1]]
        if binary:
            text.append(b',"parameters":{"binary_data_size":%d}}' % flat.nbytes)
            tensors.append(flat.view(np.uint8).data)
        else:
            text += [b',"data":[', *_values(flat), b"]}"]
    return [*text, b"]}"], tensors
