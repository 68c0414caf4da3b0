"""The safetensors format, without copying.

The `safetensors` package copies every tensor on the way in and again on the way out, and gives
metadata only for files. Tensors here are views of the request or of a mapped file. The tests
hold this module to that package, in both directions.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, NonNegativeInt, Strict, StrictStr, TypeAdapter, ValidationError

from webnn_server.app.errors import InvalidError, UnreadableError, json_pointer, shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.documents import explain
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.settings import Limits
from webnn_server.ops.tensor import DataType, Descriptor, Shape

METADATA = "__metadata__"
MAX_HEADER_BYTES = 100_000_000  # the format's own limit


def _wire_form(descriptor: Descriptor) -> tuple[str, Shape]:
    """Return the `dtype` and `shape` that a file's header has for such a tensor."""
    data_type = descriptor.data_type
    if data_type.bits == 4:
        return "U8", (descriptor.byte_length,)
    code = f"{data_type.numpy.kind.upper()}{data_type.bits}"
    return "BOOL" if data_type is DataType.BOOL else code, descriptor.shape


_Count = Annotated[NonNegativeInt, Strict()]


class _HeaderEntry(BaseModel):
    dtype: StrictStr
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


_ENTRIES = TypeAdapter(dict[str, _HeaderEntry])


@dataclass(frozen=True)
class RawTensor:
    """A tensor in a file. Only its descriptor can tell packed 4-bit values from bytes."""

    dtype: str
    shape: Shape
    data: memoryview
    digest: bytes | None = None

    @classmethod
    def of(cls, descriptor: Descriptor, data: memoryview, digest: bytes | None) -> "RawTensor":
        return cls(*_wire_form(descriptor), data, digest)

    def to_tensor(self, name: str, descriptor: Descriptor) -> Tensor:
        dtype, shape = _wire_form(descriptor)
        # WebNN's truth values, and so an imported model's, are uint8.
        is_sent_as_bool = self.dtype == "BOOL" and descriptor.data_type is DataType.UINT8
        if self.shape != shape or not (self.dtype == dtype or is_sent_as_bool):
            raise InvalidError(
                f"the tensor {shown(name)} is {shown(self.dtype)} {shown(list(self.shape))}; "
                f"the graph takes {descriptor}, which is {dtype} {list(shape)}"
            )
        if len(self.data) != descriptor.byte_length:
            raise _invalid_file(
                f"{shown(name)} has {len(self.data)} bytes, not {descriptor.byte_length}"
            )
        tensor = Tensor.from_bytes(descriptor, self.data)
        if self.digest:
            vars(tensor)["digest"] = self.digest
        return tensor


def _invalid_file(reason: str) -> UnreadableError:
    return UnreadableError(f"not a valid safetensors file: {reason}")


def header_length(buffer: Any) -> int:
    """Return the offset at which a file's header ends and its tensors begin."""
    return 8 + int.from_bytes(buffer[:8], "little")


def read(buffer: Any, limits: Limits | None = None) -> tuple[dict[str, RawTensor], dict[str, Any]]:
    """Parse a file, and return its tensors, as views of `buffer`, and its metadata."""
    whole = memoryview(buffer)
    start = header_length(whole)
    if start > min(len(whole), MAX_HEADER_BYTES):
        raise _invalid_file(f"it has {len(whole)} bytes, but its header alone claims {start}")
    try:
        header = strict_json.loads(bytes(whole[8:start]), limits)
        metadata = header.pop(METADATA, None) if isinstance(header, dict) else None
        if limits and isinstance(header, dict):
            limits.require("max_operators", len(header), "the file has {} tensors")
        entries = _ENTRIES.validate_python(header)
    except UnreadableError as error:
        raise _invalid_file(f"its header is {error.detail}") from None
    except ValidationError as error:
        complaint, path = explain(error, header)
        raise _invalid_file(f"its header{json_pointer(path)} {complaint}") from None
    tensors, end = {}, 0
    for name, entry in sorted(entries.items(), key=lambda item: item[1].data_offsets):
        first, last = entry.data_offsets
        if first != end or last < first:
            raise _invalid_file(
                f"{shown(name)} is at bytes {first} to {last}, but the data so far ends at {end}"
            )
        tensors[name], end = (
            RawTensor(entry.dtype, entry.shape, whole[start + first : start + last]),
            last,
        )
    if start + end != len(whole):
        cause = "it is truncated: " if start + end > len(whole) else ""
        raise _invalid_file(
            f"{cause}it has {len(whole)} bytes, but its header describes {start + end}"
        )
    return tensors, metadata if isinstance(metadata, dict) else {}


def write(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> Iterator[bytes | memoryview]:
    """Yield a file in pieces. The same content always gives the same bytes."""
    if METADATA in tensors:
        raise InvalidError(f"safetensors cannot hold a tensor named {METADATA}; use JSON")
    # Widest first keeps every tensor aligned.
    names = sorted(tensors, key=lambda name: (-tensors[name].data_type.bits, name))
    header: dict[str, Any] = {METADATA: metadata} if metadata else {}
    end = 0
    for name in names:
        descriptor = tensors[name].descriptor
        dtype, shape = _wire_form(descriptor)
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [end, end + descriptor.byte_length],
        }
        end += descriptor.byte_length
    text = strict_json.dumps(header)
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for name in names:
        yield tensors[name].to_bytes()
