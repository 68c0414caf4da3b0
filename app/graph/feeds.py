"""Reads the input tensors of a compute, and works out the named dimensions from them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from webnn_server.app.errors import InvalidError, lookalike_hint, shown, within
from webnn_server.app.graph.assignments import parse_sizes
from webnn_server.app.graph.check import read_data
from webnn_server.app.graph.documents import ComputeDocument, OperandDocument, read_document
from webnn_server.app.graph.inference import NO_BYTE_LIMIT, size_fault
from webnn_server.app.graph.model import Graph, axis_name, given_name
from webnn_server.app.graph.overrides import inputs_among
from webnn_server.app.graph.safetensors import RawTensor
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.sizes.table import shape_key
from webnn_server.ops.tensor import Descriptor, Shape

Inputs = Mapping[str, Descriptor]


def _inputs_given(given: Collection[str], graph: Graph, what: str = "data") -> Inputs:
    """Check the names that a call gives, and return the descriptors of those inputs."""
    inputs = inputs_among(graph, given) if graph.optional else graph.inputs
    if inputs.keys() == set(given):
        return inputs
    known = [*graph.inputs, *graph.optional]
    if (name := next((name for name in given if name not in inputs), None)) is not None:
        message = f"the graph has no input {shown(name)}; it has {shown(known)}"
        raise InvalidError(message + lookalike_hint(name, known), ("inputs", name))
    name = next(name for name in inputs if name not in given)
    raise InvalidError(f"the input {shown(name)}, {inputs[name]}, has no {what}", ("inputs",))


class _DimensionSolver:
    """Collects the values of the named dimensions from what is known of each input.

    An axis that differs from the first of its name, where that is only a hint, gets its own entry.
    """

    def __init__(self, graph: Graph, inputs: Inputs) -> None:
        self.sizes: dict[str, int] = {}
        self._inputs, self._hinted = inputs, graph.hinted_axes
        self._setters: dict[str, str] = {}
        self._told: set[tuple[str, int]] = set()  # the axes whose sizes their own input gave

    def _set(self, name: str, axis: int, size: int) -> None:
        dimension = repr(self._inputs[name].shape[axis])
        known, setter = (
            self.sizes.setdefault(dimension, size),
            self._setters.setdefault(dimension, name),
        )
        if self._is_guessed(name, axis) and known != size:
            self.sizes[axis_name(name, axis)] = size
        elif known != size and axis_name(name, axis) not in self._hinted:
            raise InvalidError(
                f"the dimension {shown(dimension)} is {known} in the input {shown(setter)}, "
                f"but {size} in {shown(name)}",
                ("inputs", name),
            )
        self._told.add((name, axis))

    def _is_guessed(self, name: str, axis: int) -> bool:
        """Return whether nothing but a hint tells the size of this axis so far."""
        return (name, axis) not in self._told and axis_name(name, axis) in self._hinted

    def read_leading_axes(self, name: str, sizes: Sequence[int | str]) -> None:
        """Take sizes from the first axes of an input. Fixed axes are checked with the data."""
        for axis, (wanted, size) in enumerate(zip(self._inputs[name].shape, sizes, strict=False)):
            if not is_fixed(wanted) and isinstance(size, int):
                self._set(name, axis, size)

    def read_shape(self, name: str, shape: Shape) -> None:
        if not (wanted := self._inputs[name]).admits_shape(shape):
            message = f"{shown(name)} has shape {shown(list(shape))}; the graph takes {wanted}"
            raise InvalidError(message, ("inputs", name))
        self.read_leading_axes(name, shape)

    def _known_sizes(self, name: str) -> list[int | None]:
        def known(axis: int, size: int) -> int | None:
            own = self.sizes.get(key) if (key := axis_name(name, axis)) in self._hinted else None
            return self.sizes.get(repr(size)) if own is None else own

        return [n if is_fixed(n) else known(at, n) for at, n in enumerate(self._inputs[name].shape)]

    def _read_count(self, name: str, counts: Sequence[int]) -> None:
        descriptor, known = self._inputs[name], self._known_sizes(name)
        guessed = [axis for axis in range(descriptor.rank) if self._is_guessed(name, axis)]
        axes = [axis for axis, size in enumerate(known) if size is None]
        if not axes and len(guessed) == 1:
            axes = guessed  # the count is a fact, and the name is not
        rest = math.prod(n for axis, n in enumerate(known) if n is not None and axis not in axes)
        if len({repr(descriptor.shape[axis]) for axis in axes}) != 1 or not rest:
            return
        if len(axes) > 1 and axes[0] in guessed:  # they need not be equal
            return
        roots = {round((count / rest) ** (1 / len(axes))) for count in counts}
        fitting = [size for size in roots if rest * size ** len(axes) in counts]
        if not fitting:
            message = f"{shown(name)} has {counts[0]} values, which no {descriptor} has"
            raise InvalidError(message, ("inputs", name))
        if len(fitting) == 1:
            self._set(name, axes[0], fitting[0])

    def read_counts(self, counts: Mapping[str, Sequence[int]]) -> None:
        """Take sizes from the numbers of values that each flat input may have.

        One input's size can settle another's, so this repeats until it learns nothing new.
        """
        before = -1
        while before < len(self.sizes):
            before = len(self.sizes)
            for name, possible in counts.items():
                self._read_count(name, possible)

    def descriptor(self, name: str) -> Descriptor:
        wanted = self._inputs[name]
        if is_fixed(*wanted.shape):
            return wanted
        known = self._known_sizes(name)
        if None in known:
            raise InvalidError(
                f"{shown(name)} is {wanted}, and its data does not tell the size of "
                f"{shown(repr(wanted.shape[known.index(None)]))}; give it a descriptor with "
                "numbers, or as a nested list",
                ("inputs", name),
            )
        described = wanted.with_shape(tuple(size or 0 for size in known))
        if fault := size_fault(described, NO_BYTE_LIMIT):
            raise InvalidError(f"the input {shown(name)} {fault}", ("inputs", name))
        return described


def sizes_from_shapes(shapes: Mapping[str, Shape], graph: Graph) -> dict[str, int]:
    """Return the sizes of a call with inputs of these shapes, which also say what it overrides."""
    inputs = _inputs_given(shapes, graph, "shape")
    dimensions, seen = _DimensionSolver(graph, inputs), set()
    for name, wanted in inputs.items():
        # A decoder has dozens of caches alike.
        if (key := (tuple(shapes[name]), shape_key(wanted.shape))) not in seen:
            dimensions.read_shape(name, shapes[name])
            if graph.hinted_axes.keys().isdisjoint(dimensions.sizes):
                seen.add(key)
    return dimensions.sizes | {given_name(name): 1 for name in graph.optional if name in shapes}


def sizes_from_descriptors(given: Inputs, graph: Graph) -> dict[str, int]:
    for name, wanted in _inputs_given(given, graph).items():
        if given[name].data_type is not wanted.data_type:
            message = f"{shown(name)} is {given[name]}; the graph takes {wanted}"
            raise InvalidError(message, ("inputs", name))
    return sizes_from_shapes({name: x.shape for name, x in given.items()}, graph)


def sizes_read(
    readings: Mapping[str, tuple[str, ...]], tensors: Mapping[str, Tensor]
) -> dict[str, int]:
    """Return the elements that decide a graph's shapes, by name, from the tensors at hand."""
    sizes: dict[str, Any] = {}
    for operand, names in readings.items():
        if tensor := tensors.get(operand):
            number = float if tensor.data_type.is_float else int
            sizes.update(zip(names, map(number, tensor.array.ravel().tolist()), strict=True))
    return sizes


def sizes_from_feeds(feeds: Mapping[str, Tensor], graph: Graph) -> dict[str, int]:
    if not graph.is_open:
        return {}
    shapes = {name: x.descriptor.shape for name, x in feeds.items()}
    return sizes_from_shapes(shapes, graph) | sizes_read(graph.readings, feeds)


def sizes_from_settings(
    settings: Iterable[str], graph: Graph, *, needs_all: bool = True
) -> dict[str, int]:
    """Read a NAME=SIZE for every named dimension, and for any element that decides a shape.

    INPUT:AXIS=SIZE gives one axis another size than the others of its name, if that is a hint.
    """
    sizes = parse_sizes(settings, graph.dimensions, graph.read_names)
    known = [*graph.dimensions, *graph.read_names]
    if unknown := [name for name in sizes if name not in known and name not in graph.hinted_axes]:
        raise InvalidError(f"the graph has no dimension {shown(unknown[0])}; it has {shown(known)}")
    if needs_all and (missing := [name for name in graph.dimensions if name not in sizes]):
        raise InvalidError(f"give a dim of the form NAME=SIZE for each of {shown(missing)}")
    for operand, names in graph.readings.items():
        data_type = graph.descriptors[operand].data_type
        sizes |= {x: data_type.convert(sizes[x]) for x in names if x in sizes}
    apart = [axis for axis, x in graph.hinted_axes.items() if sizes.get(axis) != sizes.get(x)]
    return {name: sizes[name] for name in (*known, *apart) if name in sizes}


def _read_wrapped(name: str, wanted: Descriptor, given: dict[str, Any]) -> OperandDocument:
    described = wanted.to_json()
    tensor = read_document(OperandDocument, {"descriptor": described, **given})
    stated = tensor.descriptor
    pairs = zip(described["shape"], stated.shape, strict=False)
    if (stated.data_type, len(stated.shape)) != (wanted.data_type, wanted.rank) or any(
        a != b and (isinstance(a, int) or isinstance(b, str)) for a, b in pairs
    ):
        message = f"{shown(name)} is {stated.data_type} {list(stated.shape)}"
        raise InvalidError(f"{message}; the graph takes {wanted}", ("descriptor",))
    if tensor.data is None:
        raise InvalidError(f"the input {shown(name)}, {wanted}, has no data")
    return tensor


def nested_lengths(data: Any) -> list[int]:
    lengths = []
    while isinstance(data, list):
        lengths.append(len(data))
        data = data[0] if data else None
    return lengths


def feeds_from_json(document: Any, graph: Graph, *, is_wpt_case: bool = False) -> dict[str, Tensor]:
    given = read_document(ComputeDocument, document).inputs
    inputs = _inputs_given(given, graph)
    dimensions, data, counts = _DimensionSolver(graph, inputs), dict(given), {}
    for name, wanted in inputs.items():
        if isinstance(given[name], dict):
            with within("inputs", name):
                tensor = _read_wrapped(name, wanted, given[name])
            data[name] = tensor.data
            dimensions.read_leading_axes(name, tensor.descriptor.shape)
        if len(lengths := nested_lengths(data[name])) == 1:
            counts[name] = lengths
        else:
            dimensions.read_leading_axes(name, lengths)
    dimensions.read_counts(counts)
    feeds = {}
    for name in inputs:
        descriptor, is_wrapped = dimensions.descriptor(name), isinstance(given[name], dict)
        with within("inputs", name, *["data"] * is_wrapped):
            feeds[name] = read_data(
                name, descriptor, data[name], is_wpt_case=is_wpt_case and is_wrapped
            )
    return feeds


def feeds_from_graph(document: Any, graph: Graph) -> dict[str, Tensor]:
    """Read the data that a checked graph's own JSON carries for its runtime inputs."""
    given = {name: document["inputs"][name] for name in graph.inputs}
    return feeds_from_json({"inputs": given}, graph, is_wpt_case="expectedOutputs" in document)


def feeds_from_binary(given: Mapping[str, RawTensor], graph: Graph) -> dict[str, Tensor]:
    inputs = _inputs_given(given, graph)
    dimensions, counts = _DimensionSolver(graph, inputs), {}
    for name, wanted in inputs.items():
        if wanted.data_type.bits == 4:  # the header has only their bytes
            most = 2 * len(given[name].data)
            counts[name] = [most, max(most - 1, 0)]
        elif not is_fixed(*wanted.shape):
            dimensions.read_shape(name, given[name].shape)
    dimensions.read_counts(counts)
    return {name: given[name].to_tensor(name, dimensions.descriptor(name)) for name in inputs}


def chosen_outputs(outputs: Collection[str], names: Sequence[str] | None) -> list[str]:
    """Return the outputs that a call asks for, in the graph's order. No names means all."""
    for name in names or ():
        if name not in outputs:
            message = f"the graph has no output {shown(name)}; it has {shown(list(outputs))}"
            raise InvalidError(message + lookalike_hint(name, outputs), ("outputs",))
    wanted = set(outputs if names is None else names)
    return [name for name in outputs if name in wanted]
