"""The messages of a context's socket, which docs/protocol.md describes."""

import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from webnn_server.app.errors import ServiceError, shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.documents import DescriptorDocument, Document
from webnn_server.ops.parameters import Boolean, UnsignedList
from webnn_server.ops.tensor import MAX_RANK
from webnn_server.shaders.counting import round_up

SUBPROTOCOL = "webnn.v1"
MAX_MESSAGE_BYTES = 16 << 20
MAX_HEADER_BYTES = 4 << 20
MAX_FRAMES = 4096  # in one message
CHUNK_BYTES = 1 << 20
_PREFIX = struct.Struct("<II")

Whole = Annotated[int, Field(strict=True, ge=0, lt=2**53)]
Digest = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]  # SHA-256


class ProtocolError(ServiceError):
    """The client broke the protocol, which ends its context."""

    status, name, title = 400, "DataError", "Bad frame"


class Header(Document):
    id: Whole | None = None  # with one, the request is answered


class CreateTensor(Header):
    op: Literal["createTensor"]
    tensor: Whole
    descriptor: DescriptorDocument
    readable: Boolean = False
    writable: Boolean = False
    extensions: Boolean = False  # allows what a graph with them does


class CreateConstant(Header):
    op: Literal["createConstant"]
    tensor: Whole
    descriptor: DescriptorDocument
    digest: Digest | None = None
    extensions: Boolean = False


class Write(Header):
    op: Literal["write"]
    tensor: Whole
    offset: Whole = 0


class Read(Header):
    op: Literal["read"]
    id: Whole
    tensor: Whole


class Build(Header):
    op: Literal["build"]
    graph: Whole
    constants: dict[str, Whole] = {}


class Load(Header):
    op: Literal["load"]
    id: Whole
    graph: Whole
    stored: str


class Import(Header):
    op: Literal["import"]
    id: Whole
    graph: Whole
    model: Whole | Digest
    data: dict[str, Whole | Digest] = {}
    dim: list[str] = []
    set: list[str] = []
    result: list[str] = []
    rank: dict[str, Annotated[Whole, Field(le=MAX_RANK)]] = {}
    float64_as_float32: bool = False


class SentInput(DescriptorDocument):
    """The payload has its bytes."""

    repeated: Boolean = False  # then those of one element


class Compute(Header):
    op: Literal["compute"]
    id: Whole
    graph: Whole
    inputs: dict[str, Annotated[Whole | SentInput, Field(union_mode="left_to_right")]]
    keep: dict[str, Whole] = {}
    outputs: list[str] | None = None
    destroy: list[Whole] = []


class Dispatch(Header):
    op: Literal["dispatch"]
    graph: Whole
    inputs: dict[str, Whole]
    outputs: dict[str, Whole]


class Shapes(Header):
    op: Literal["shapes"]
    id: Whole
    graph: Whole
    inputs: dict[str, UnsignedList]


class Destroy(Header):
    op: Literal["destroy"]
    handle: Whole


class Usage(Header):
    op: Literal["usage"]
    id: Whole


TensorRequest = CreateTensor | CreateConstant | Write | Read
GraphRequest = Build | Load | Import | Shapes | Dispatch | Compute
Request = TensorRequest | GraphRequest | Destroy | Usage
REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="op")])


class Frame(NamedTuple):
    request: Request
    payload: memoryview


def encode(header: dict[str, Any], payload: bytes | memoryview = b"") -> bytes:
    try:
        text = to_json(header)  # several times as fast, which a decoder's 120 handles feel
    except PydanticSerializationError:  # a name with half a surrogate pair
        text = strict_json.dumps(header)
    return b"".join((_PREFIX.pack(len(text), len(payload)), text, payload))


def decode(header: memoryview) -> dict[str, Any]:
    """Read the header of a reply."""
    try:
        return dict(from_json(bytes(header)))
    except ValueError:  # as in `encode`
        return dict(json.loads(bytes(header)))


def pack(tensors: Sequence[memoryview]) -> memoryview:
    """One payload, in which each starts at a multiple of 8."""
    if len(tensors) == 1:
        return tensors[0]
    return memoryview(
        bytearray().join(x for data in tensors for x in (data, bytes(-len(data) % 8)))
    )


def unpack(payload: memoryview, sizes: Iterable[int]) -> list[memoryview]:
    tensors, start, end = [], 0, 0
    for size in sizes:
        tensors.append(payload[start : start + size])
        start, end = start + round_up(size, 8), start + size
    if not end <= len(payload) <= start:
        raise ProtocolError(f"a payload has {len(payload)} bytes, but its tensors take {end}")
    return tensors


def split(message: bytes) -> Iterator[tuple[memoryview, memoryview]]:
    """Each frame's header and payload."""
    rest = memoryview(message)
    while rest:
        if len(rest) < _PREFIX.size:
            raise ProtocolError(f"a frame has only {len(rest)} bytes")
        header_bytes, payload_bytes = _PREFIX.unpack_from(rest)
        middle = _PREFIX.size + header_bytes
        end = middle + payload_bytes
        if end > len(rest):
            raise ProtocolError(f"a frame claims {end} bytes, but {len(rest)} are left")
        yield rest[_PREFIX.size : middle], rest[middle:end]
        rest = rest[end:]


def _request(header: memoryview) -> Request:
    if len(header) > MAX_HEADER_BYTES:
        raise ProtocolError(f"a header has {len(header)} bytes; the most is {MAX_HEADER_BYTES}")
    try:
        return REQUEST.validate_json(bytes(header))
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
        place = shown(".".join(map(str, problem["loc"])))
        raise ProtocolError(f"a header is invalid at {place}: {problem['msg'][:300]}") from None


def parse(message: bytes) -> list[Frame]:
    if not 0 < len(message) <= MAX_MESSAGE_BYTES:
        raise ProtocolError(
            f"a message has {len(message)} bytes; allowed: 1 to {MAX_MESSAGE_BYTES}"
        )
    frames: list[Frame] = []
    for header, payload in split(message):
        if len(frames) == MAX_FRAMES:
            raise ProtocolError(f"a message has more than {MAX_FRAMES} frames")
        request = _request(header)
        if payload and not isinstance(request, Write | Build | Compute):
            raise ProtocolError(f"{request.op} takes no payload")
        frames.append(Frame(request, payload))
    return frames


class Reply(NamedTuple):
    header: dict[str, Any]
    payload: memoryview = memoryview(b"")

    def frames(self) -> Iterator[bytes]:
        """A long payload goes in chunks, all but the last marked `more`."""
        for start in range(0, max(len(self.payload), 1), CHUNK_BYTES):
            is_last = start + CHUNK_BYTES >= len(self.payload)
            header = self.header if is_last else {"id": self.header["id"], "more": True}
            yield encode(header, self.payload[start : start + CHUNK_BYTES])
