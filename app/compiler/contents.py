"""Names each constant buffer by what it will hold, so that graphs can share it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from webnn_server.app.compiler.plan import Buffer, Step
from webnn_server.app.graph.tensors import Tensor


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def with_contents(
    buffers: Mapping[int, Buffer], setup: Iterable[Step], constants: Mapping[str, Tensor]
) -> dict[int, Buffer]:
    """Return the buffers with a digest of each constant's content.

    An upload is named by its bytes, and a folded buffer by its kernels and what they read.
    """
    contents: dict[int, bytes] = {}
    for number, buffer in buffers.items():
        if buffer.constant is not None:
            tensor = constants[buffer.constant]
            contents[number] = _digest(tensor.digest, tensor.data_type.bits, tensor.descriptor.size)
        elif buffer.role in ("constant", "setup"):
            contents[number] = _digest(buffer.size)
    for kernel in (step.kernel for step in setup):
        written, read = kernel.writes[0].buffer, [contents[each.buffer] for each in kernel.reads]
        contents[written] = _digest(contents[written], kernel.source, kernel.parameters, read)
    return {n: replace(b, content=contents[n]) if n in contents else b for n, b in buffers.items()}
