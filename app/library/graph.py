"""A graph that is ready to run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

from numpy.typing import ArrayLike, NDArray

from webnn_server.app.context import frames
from webnn_server.app.context.frames import Reply
from webnn_server.app.errors import lookalike_hint, shown
from webnn_server.app.graph.documents import ShapesDocument, read_document
from webnn_server.app.graph.inference import NO_BYTE_LIMIT, size_fault
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.library.errors import InvalidError, translated
from webnn_server.app.library.link import Channel, Handle, Link
from webnn_server.app.library.tensor import MLTensor, new_tensor
from webnn_server.app.library.transport import Request
from webnn_server.app.library.values import MLOperandDescriptor, plain, to_tensor
from webnn_server.ops.tensor import DataType, Descriptor

T = TypeVar("T")
Inputs = Mapping[str, ArrayLike | MLTensor]
Ports = Mapping[str, MLOperandDescriptor]


def require_known(names: Iterable[object], ports: Collection[str], kind: str) -> None:
    """Refuse a name that is not one of the graph's inputs or outputs."""
    for name in names:
        if not (isinstance(name, str) and name in ports):
            message = f"the graph has no {kind} {shown(name)}; it has {shown(list(ports))}"
            raise InvalidError(message + lookalike_hint(str(name), ports))


def _require_all(
    given: Mapping[str, object], ports: Ports, kind: str, optional: Ports | None = None
) -> None:
    """Refuse a dict that lacks one of the graph's inputs or outputs, or has an unknown key."""
    if not isinstance(given, Mapping):
        raise InvalidError(f"the {kind}s should be a dict with the keys {shown(list(ports))}")
    if given.keys() != ports.keys():
        require_known(given, {**ports, **(optional or {})}, kind)
        for name in (name for name in ports if name not in given):
            raise InvalidError(f"the {kind} {shown(name)}, {ports[name]}, has no data")


def _matches_port(tensor: MLTensor, port: MLOperandDescriptor) -> bool:
    return (tensor.data_type, len(tensor.shape)) == (port.data_type, len(port.shape)) and all(
        a == b for a, b in zip(tensor.shape, port.shape, strict=True) if isinstance(b, int)
    )


class MLGraph:
    """A graph that is ready to run, from `MLGraphBuilder.build` or `MLContext.load`.

    `inputs` and `outputs` map its names to their descriptors. So does `optional_inputs`, for the
    inputs that have a default, which a call may leave out.
    """

    def __init__(
        self,
        handle: Handle,
        inputs: Ports,
        outputs: Ports,
        wire_names: Mapping[str, str] | None = None,
        optional_inputs: Ports | None = None,
    ) -> None:
        self.inputs, self.outputs = dict(inputs), dict(outputs)
        self.optional_inputs = dict(optional_inputs or {})
        self._all_inputs = self.inputs | self.optional_inputs
        self._handle, self._link = handle, handle.link
        # An output may have an input's name here, but not in a graph's JSON.
        self._wire_names = wire_names or {name: name for name in outputs}
        self._unused: frozenset[str] = frozenset()  # inputs that no output needs may still be given

    @overload
    def compute(
        self, inputs: Inputs, *, outputs: Collection[str] | None = None
    ) -> dict[str, NDArray[Any]]: ...
    @overload
    def compute(
        self, inputs: Inputs, keep: Collection[str], *, outputs: Collection[str] | None = None
    ) -> dict[str, Any]: ...
    def compute(
        self, inputs: Inputs, keep: Collection[str] = (), *, outputs: Collection[str] | None = None
    ) -> dict[str, Any]:
        """Run the graph on arrays or `MLTensor`s, and give its outputs by name.

        Those in `keep` stay on the device, as `MLTensor`s. The others come as arrays: all of
        them, or only those in `outputs`.
        """
        wire_names, kept = self._wire_names, self._output_names(keep)
        feeds = {name: self._to_feed(name, x) for name, x in self._needed_inputs(inputs).items()}
        header: dict[str, Any] = {"op": "compute"}
        if outputs is not None:
            header["outputs"] = [
                wire_names[name] for name in self._output_names(outputs) if name not in kept
            ]

        def compute(channel: Channel) -> dict[str, Any]:
            header["graph"] = channel.number_of(self._handle, "the graph")
            header["keep"] = {wire_names[name]: next(channel.numbers) for name in kept}
            uploads: list[MLTensor] = []
            try:
                header["inputs"], payload = self._encode_inputs(channel, feeds, uploads)
                reply = channel.ask(Request(header, payload))
            finally:
                uploads.clear()  # or a traceback would hold them
            handles = {name: channel.adopt(number) for name, number in header["keep"].items()}
            return self._decode_outputs(reply, handles)

        return self._link.run(compute)

    def compute_shapes(
        self, shapes: Mapping[str, Sequence[int]]
    ) -> dict[str, tuple[int | None, ...]]:
        """Return the outputs' shapes for these inputs' shapes, with None where the data decides."""
        given = {
            "inputs": {name: plain(shape) for name, shape in self._needed_inputs(shapes).items()}
        }
        with translated():
            inputs = read_document(ShapesDocument, given).inputs

        def ask(channel: Channel) -> Reply:
            graph = channel.number_of(self._handle, "the graph")
            return channel.ask(Request({"op": "shapes", "graph": graph, "inputs": inputs}))

        reply = self._link.run(ask)
        return {name: tuple(reply.header["outputs"][x]) for name, x in self._wire_names.items()}

    def destroy(self) -> None:
        """Free the graph now, rather than when nothing refers to it."""
        self._handle.free()

    def __repr__(self) -> str:
        return f"<MLGraph {shown(list(self.inputs))} -> {shown(list(self.outputs))}>"

    def _needed_inputs(self, given: Mapping[str, T]) -> Mapping[str, T]:
        """Check that every input is given, and leave out those that no output depends on."""
        if self._unused and isinstance(given, Mapping):
            given = {name: x for name, x in given.items() if name not in self._unused}
        _require_all(given, self.inputs, "input", self.optional_inputs)
        return given

    def _output_names(self, names: Collection[str]) -> dict[str, None]:
        """Check a list of the outputs' names, and return them as an ordered set."""
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise InvalidError(f"expected a list of the outputs' names, not {shown(names)}")
        listed = list(names)
        require_known(listed, self.outputs, "output")
        return dict.fromkeys(listed)

    def _to_feed(self, name: str, value: ArrayLike | MLTensor) -> Tensor | MLTensor:
        """Convert an array or a list to the type of the input `name`."""
        if isinstance(value, MLTensor):
            return value
        tensor = to_tensor(value, DataType(self._all_inputs[name].data_type), f"the input {name!r}")
        if fault := size_fault(tensor.descriptor, NO_BYTE_LIMIT):  # no header could describe it
            raise InvalidError(f"the input {name!r} {fault}")
        return tensor

    def _encode_inputs(
        self, channel: Channel, feeds: Mapping[str, Tensor | MLTensor], uploads: list[MLTensor]
    ) -> tuple[dict[str, Any], memoryview]:
        """Return a compute's `inputs` and its payload.

        What does not fit the payload is written to new tensors, which are added to `uploads`.
        """
        room, usage = channel.transport.most_payload_bytes, {"readable": False, "writable": True}
        member: dict[str, Any] = {}
        parts = []
        for name, tensor in feeds.items():
            if isinstance(tensor, MLTensor):
                member[name] = channel.number_of(tensor._handle, "the input", name)
            elif len(data := tensor.to_bytes()) <= room:
                member[name], room = tensor.descriptor.to_json(), room - len(data)
                parts.append(data)
            else:
                uploads.append(new_tensor(channel, tensor.descriptor, usage))
                member[name] = uploads[-1]._handle.number
                channel.ask(*self._link.writes(member[name], data))
        return member, frames.pack(parts)

    def _decode_outputs(self, reply: Reply, handles: Mapping[str, Handle]) -> dict[str, Any]:
        """Return a compute's outputs by the user's names. `handles` has those that were kept."""
        sent = {
            x["name"]: Descriptor(DataType(x["dataType"]), tuple(x["shape"]))
            for x in reply.header["outputs"]
        }
        parts = frames.unpack(reply.payload, (x.byte_length for x in sent.values()))
        data, shapes = dict(zip(sent, parts, strict=True)), reply.header["kept"]
        results: dict[str, Any] = {}
        for name, key in self._wire_names.items():
            if key in handles:
                data_type = self.outputs[name].data_type
                results[name] = MLTensor(handles[key], data_type, tuple(shapes[key]))
            elif key in sent:
                results[name] = Tensor.from_bytes(sent[key], data[key]).array
        return results

    def _dispatch(
        self, link: Link, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        """Check the tensors and run the graph. The server would end the context for a misfit."""

        def handles(tensors: Mapping[str, MLTensor], ports: Ports, kind: str) -> dict[str, Handle]:
            for name, x in tensors.items():
                if not (isinstance(x, MLTensor) and _matches_port(x, ports[name])):
                    wanted = f"an MLTensor of {ports[name]}"
                    raise InvalidError(f"the {kind} {shown(name)} is {shown(x)}, not {wanted}")
            return {name: x._handle for name, x in tensors.items()}

        _require_all(outputs, self.outputs, "output")
        read = handles(self._needed_inputs(inputs), self._all_inputs, "input")
        written = handles(outputs, self.outputs, "output")
        if len({*read.values(), *written.values()}) < len(read) + len(written):
            raise InvalidError("a dispatch names one tensor twice")

        def dispatch(channel: Channel) -> None:
            number_of, wire_names = channel.number_of, self._wire_names
            header = {
                "op": "dispatch",
                "graph": number_of(self._handle, "the graph"),
                "inputs": {n: number_of(x, "the input", n) for n, x in read.items()},
                "outputs": {
                    wire_names[n]: number_of(x, "the output", n) for n, x in written.items()
                },
            }
            channel.ask(Request(header))

        link.run(dispatch)
