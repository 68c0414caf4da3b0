"""Contexts, in this process or on a server."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from webnn_server.app.engine.sources import read_graph
from webnn_server.app.errors import shown
from webnn_server.app.graph.documents import DescriptorDocument, read_document
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer.choices import Choices
from webnn_server.app.library.errors import InvalidError, NotFoundError, translated
from webnn_server.app.library.graph import MLGraph
from webnn_server.app.library.link import Channel, Link, require_success
from webnn_server.app.library.loading import (
    Progress,
    load_stored,
    read_choices,
    upload,
)
from webnn_server.app.library.tensor import MLTensor, new_tensor
from webnn_server.app.library.transport import Request, Transport
from webnn_server.app.library.values import DataTypeLike, plain, to_tensor
from webnn_server.app.store.names import NAME


def create_context(
    url: str | None = None, token: str | None = None, *, adapter: str | None = None
) -> "MLContext":
    """Create a context on the server at `url`, or in this process if there is no `url`.

    `adapter` chooses the device in this process. It is part of a name, or a #number, as
    `webnn-server info` lists them.
    """
    if url is not None and adapter is not None:
        raise InvalidError("a server has its own adapter; give a url or an adapter, not both")
    return MLContext(partial(_open_transport, url, token, adapter))


def _open_transport(url: str | None, token: str | None, adapter: str | None) -> Transport:
    # Each is imported only when wanted: a server's client needs neither wgpu nor a driver.
    if url is None:
        from webnn_server.app.library.local import LocalTransport

        return LocalTransport(adapter)
    from webnn_server.app.library.remote import RemoteTransport

    return RemoteTransport(url, token)


def _number_of(channel: Channel, tensor: MLTensor) -> int:
    return channel.number_of(tensor._handle, "the tensor")


def _require_usage(tensor: MLTensor, *, to_write: bool) -> None:
    """Refuse what is not a tensor, or a tensor that was not created for this access."""
    if not isinstance(tensor, MLTensor):
        raise InvalidError(f"the tensor is {shown(tensor)}, not an MLTensor")
    usage, is_allowed = ("writable", tensor.writable) if to_write else ("readable", tensor.readable)
    if not is_allowed:
        raise InvalidError(f"the tensor was created with {usage}=False")


class MLContext:
    """Holds graphs and tensors until it is destroyed. Threads may share it; calls run in order."""

    def __init__(self, open_transport: Callable[[], Transport]) -> None:
        self._link = Link(open_transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.destroy()

    def destroy(self) -> None:
        """Free all its graphs and tensors, as leaving a `with` block does."""
        self._link.close("the context has been destroyed")

    def op_support_limits(self) -> dict[str, Any]:
        """Return the types and ranks that each operand may have, as WebNN's `MLOpSupportLimits`."""
        return copy.deepcopy(self._link.transport.limits)

    def load(
        self,
        model: str | os.PathLike[str],
        *,
        dims: Mapping[str, int] | None = None,
        values: Mapping[str, ArrayLike] | None = None,
        results: Sequence[str] = (),
        float64_as_float32: bool = False,
        on_progress: Progress | None = None,
    ) -> MLGraph:
        """Load an ONNX file or a bundle, or on a server a stored graph by its name or id.

        A string is a path if there is such a file, and `hf://OWNER/REPO[@REVISION]/FILE` is
        downloaded by this process. The options are for ONNX: `dims` fixes named dimensions,
        `values` makes inputs constants, and `results` chooses the outputs.
        `float64_as_float32` computes the model's float64 arithmetic in float32.
        `on_progress` is called with the bytes of weights sent so far, and all that need sending.
        """
        if not isinstance(model, str | os.PathLike):
            raise InvalidError(f"the model is {shown(model)}; it should be a path, a name or an id")
        choices = read_choices(dims or {}, values or {}, results)
        choices = replace(choices, float64_as_float32=bool(float64_as_float32))
        path = Path(os.path.expanduser(model))  # noqa: PTH111  # Path's own raises for "~nobody"
        is_name = isinstance(model, str) and NAME.fullmatch(model[:63]) and len(model) <= 64
        if not is_name or path.is_file():
            with translated():
                graph = read_graph(model, choices)
            return upload(self._link, graph, on_progress=on_progress)
        try:
            if choices != Choices():
                raise NotFoundError("a stored graph takes none of an import's options")
            return load_stored(self._link, str(model))
        except NotFoundError as error:
            raise NotFoundError(f"there is no file {path.absolute()}, and {error}") from None

    def create_tensor(
        self,
        data_type: DataTypeLike,
        shape: Sequence[int],
        *,
        readable: bool = True,
        writable: bool = True,
    ) -> MLTensor:
        """Create a tensor of zeros on the device."""
        with translated():
            given = {"dataType": plain(data_type), "shape": plain(shape)}
            descriptor = read_document(DescriptorDocument, given).to_descriptor()
        usage = {"readable": bool(readable), "writable": bool(writable)}
        return self._link.run(lambda channel: new_tensor(channel, descriptor, usage))

    def write_tensor(self, tensor: MLTensor, data: ArrayLike) -> None:
        """Copy `data`, which has the tensor's shape or is flat, to the device."""
        _require_usage(tensor, to_write=True)
        wanted = tensor._descriptor
        given = to_tensor(data, wanted.data_type, "the data")
        if given.array.shape not in (wanted.shape, (wanted.size,)):
            raise InvalidError(f"the data is {given.descriptor}; the tensor is {wanted}")
        # After an interrupt the write may still go on, while the caller reuses its array.
        copied = memoryview(bytearray(given.to_bytes()))

        def write(channel: Channel) -> None:
            requests = list(self._link.writes(_number_of(channel, tensor), copied))
            require_success(channel.exchange(requests))

        self._link.run(write)

    def read_tensor(self, tensor: MLTensor) -> NDArray[Any]:
        """Return a copy of a tensor's values, once every dispatch into it is done."""
        _require_usage(tensor, to_write=False)

        def read(channel: Channel) -> memoryview:
            request = Request({"op": "read", "tensor": _number_of(channel, tensor)})
            return channel.ask(request).payload

        return Tensor.from_bytes(tensor._descriptor, self._link.run(read)).array

    def dispatch(
        self, graph: MLGraph, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        """Run a graph from tensors into tensors. The outputs must have the results' shapes."""
        if not isinstance(graph, MLGraph):
            raise InvalidError(f"the graph is {shown(graph)}, not an MLGraph")
        graph._dispatch(self._link, inputs, outputs)
