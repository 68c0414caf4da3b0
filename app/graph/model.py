"""A graph that has passed every check."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar

from pydantic.alias_generators import to_snake

from webnn_server.app.graph.tensors import Tensor, spell_number
from webnn_server.ops.decisions import Branch
from webnn_server.ops.operator import Operator
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import Descriptor

T = TypeVar("T")
_LONGEST_SHOWN_LABEL = 500
_keyword = cache(to_snake)
Operands = Mapping[str, str | tuple[str, ...]]  # from parameter to operand name or names


def message_prefix(name: str, label: object) -> str:
    if not (label and isinstance(label, str)):
        return f"{name}: "
    return f"[{label[:_LONGEST_SHOWN_LABEL]}{'...' * (len(label) > _LONGEST_SHOWN_LABEL)}] {name}: "


def as_list(results: T | list[T]) -> list[T]:
    return results if isinstance(results, list) else [results]


def resolve(operands: Operands, look_up: Callable[[str], T]) -> dict[str, T | list[T]]:
    return {
        parameter: look_up(names) if isinstance(names, str) else [look_up(n) for n in names]
        for parameter, names in operands.items()
    }


def as_keywords(arguments: Mapping[str, T]) -> dict[str, T]:
    return {_keyword(name): value for name, value in arguments.items()}


@dataclass(frozen=True)
class Node:
    operator: Operator
    operands: Operands
    outputs: tuple[str, ...]
    twin: "Node | None" = None  # for an operator that takes sizes as operands

    @property
    def static(self) -> "Node":
        """The node that is really computed: its twin with sizes as fields, or else itself."""
        return self.twin or self

    @property
    def operand_names(self) -> list[str]:
        groups = ([names] if isinstance(names, str) else names for names in self.operands.values())
        return [name for group in groups for name in group]

    def listed(self, parameter: str) -> tuple[str, ...]:
        """Return the operands of one parameter, which may have none, one or a list."""
        names = self.operands.get(parameter, ())
        return (names,) if isinstance(names, str) else names

    def arguments(self, look_up: Callable[[str], T]) -> dict[str, T | list[T]]:
        """Look up the operands, and return them as keywords for `Operator`'s methods."""
        return as_keywords(resolve(self.operands, look_up))

    def to_json(self) -> dict[str, Any]:
        operator = self.operator
        given: dict[str, Any] = dict(self.operands)
        for name, declared in type(operator).model_fields.items():
            value = getattr(operator, name)
            if name in operator.model_fields_set and value is not None:
                given[declared.alias or name] = (
                    spell_number(value) if type(value) in (int, float) else value
                )
        arguments: dict[str, Any] = {name: given.pop(name) for name in operator.positional}
        return {
            "name": operator.name,
            "arguments": arguments | ({"options": given} if given else {}),
            "outputs": self.outputs if operator.returns_list else self.outputs[0],
        }


@dataclass(frozen=True, eq=False)
class Loop:
    """A loop of a graph. Unless a plan holds it, each iteration is a call of its body."""

    start: Node
    end: Node
    place: int  # of `end` among the user's operators
    captured: tuple[str, ...]  # the outer operands that the body takes as inputs
    body: "Graph"  # without constants: see `Graph.body_of`
    size_names: Mapping[str, Mapping[int, str]]  # for each result, by axis
    count_name: str  # of the size that says how many iterations ran
    # Its count is known at its start, and its iterations are alike. So one plan can hold it.
    is_regular: bool

    @property
    def controls(self) -> list[str]:
        """Its count and, if it has one, the condition of its first iteration."""
        return [*self.start.listed("count"), *self.start.listed("condition")]

    @property
    def operands(self) -> list[str]:
        """The operands that must be computed before it starts."""
        return [*self.start.operand_names, *self.captured]

    @property
    def names(self) -> list[str]:
        """The sizes that a call knows once the loop has ended."""
        return [self.count_name, *(x for axes in self.size_names.values() for x in axes.values())]


@dataclass(frozen=True)
class Cut:
    """The end of a part of a graph, where values are read back that later parts use as sizes.

    Loops run there too, since they decide the sizes of their results.
    """

    readings: Mapping[str, tuple[str, ...]]
    counts: Mapping[str, str]
    held: frozenset[str]  # the operands that stay on the device for later parts
    described: Mapping[str, Descriptor]  # the whole graph's outputs, where they are known by now
    loops: tuple[Loop, ...] = ()

    @property
    def names(self) -> list[str]:
        return _names_read(self.readings, self.counts, self.loops)


def _names_read(
    readings: Mapping[str, tuple[str, ...]], counts: Mapping[str, str], loops: Iterable[Loop]
) -> list[str]:
    groups = *readings.values(), dict.fromkeys(counts.values()), *(loop.names for loop in loops)
    return [name for names in groups for name in names]


def axis_name(input_name: str, axis: int) -> str:
    """Return the name of the size of one axis of one input."""
    return f"{input_name}:{axis}"


def given_name(input_name: str) -> str:
    """Return the name that is among a call's sizes if the call gives this optional input."""
    return f"given({input_name})"


def _dimensions_of(ports: Mapping[str, Descriptor]) -> tuple[str, ...]:
    sizes = (size for port in ports.values() for size in port.shape if not is_fixed(size))
    return tuple(dict.fromkeys(map(repr, sizes)))


@dataclass(frozen=True)
class Graph:
    inputs: Mapping[str, Descriptor]
    constants: Mapping[str, Tensor]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Descriptor]
    descriptors: Mapping[str, Descriptor]  # of every operand
    extensions: bool
    shape_constants: frozenset[str] = frozenset()  # those whose values decide some size
    # The names of the sizes that a call reads: an operand's elements, or its counted axis.
    readings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    counts: Mapping[str, str] = field(default_factory=dict)
    cut: Cut | None = None  # of a part that is not the last
    booleans: frozenset[str] = frozenset()  # the uint8 inputs and outputs that hold truth values
    rules: tuple[str, ...] = ()  # the outputs of the rules, which run though nothing reads them
    is_batch_member: bool = False  # its plans leave to a shared graph all that calls can share
    places: tuple[int, ...] = ()  # where the compiler has added nodes: each one's in the document
    loops: Mapping[str, Loop] = field(default_factory=dict)  # the outermost, by their first result
    metadata: Mapping[str, str] = field(default_factory=dict)  # its makers' notes, as in ONNX
    # The inputs that a call may leave out. Each has its default in `constants`.
    optional: Mapping[str, Descriptor] = field(default_factory=dict)
    hints: frozenset[str] = frozenset()  # the dimensions whose axes need not be equal in a call

    def body_of(self, loop: Loop) -> "Graph":
        """Return a loop's body, which shares this graph's constants.

        An optional input reaches it as an input. Hints make all of its names uncertain.
        """
        body, hints = loop.body, set(loop.body.dimensions if self.hints else ())
        hints -= {axis_name(x, at) for x, port in body.inputs.items() for at in range(port.rank)}
        constants = {name: x for name, x in self.constants.items() if name not in self.optional}
        return replace(body, constants=constants, hints=frozenset(hints))

    def place_of(self, index: int) -> int:
        """Return the place among the user's operators of the node at `index`."""
        return self.places[index] if self.places else index

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """The names in the inputs' shapes."""
        return _dimensions_of(self.inputs)

    @cached_property
    def optional_dimensions(self) -> tuple[str, ...]:
        return _dimensions_of(self.optional)

    @cached_property
    def hinted_axes(self) -> dict[str, str]:
        """Map each axis that a call may size apart from the others of its name to that name."""
        return {
            axis_name(name, axis): repr(size)
            for name, described in self.inputs.items()
            for axis, size in enumerate(described.shape)
            if not is_fixed(size) and repr(size) in self.hints
        }

    @cached_property
    def override_names(self) -> dict[str, None]:
        """The names that a call's sizes have only if it overrides something."""
        given = map(given_name, self.optional)
        return dict.fromkeys((*self.hinted_axes, *given, *self.optional_dimensions))

    @cached_property
    def read_names(self) -> dict[str, None]:
        return dict.fromkeys(_names_read(self.readings, self.counts, self.loops.values()))

    @cached_property
    def is_open(self) -> bool:
        """Whether it has sizes that only a call gives, so that it cannot be compiled earlier."""
        return bool(self.dimensions or self.optional or self.readings or self.counts or self.loops)

    @cached_property
    def has_decisions(self) -> bool:
        """Whether a call decides which operators run, and in how many parts."""
        has_branches = any(isinstance(node.operator, Branch) for node in self.nodes)
        return has_branches or bool(self.readings or self.counts or self.loops)

    def live_nodes(self) -> list[tuple[int, Node]]:
        """Return the nodes that an output or a rule needs, each with its place in `nodes`."""
        return needed_for(self, [(index, node.static) for index, node in enumerate(self.nodes)])


def needed_for(graph: Graph, nodes: Sequence[tuple[int, Node]]) -> list[tuple[int, Node]]:
    """Keep the nodes that an output or a rule of the graph depends on."""
    needed, live = {*graph.outputs, *graph.rules}, []
    for index, node in reversed(nodes):
        if any(name in needed and name not in graph.inputs for name in node.outputs):
            needed.update(node.operand_names)
            live.append((index, node))
    return live[::-1]


def unused_name(wanted: str, taken: Container[str]) -> str:
    """Return `wanted`, with as many primes after it as make it a new operand's name."""
    while wanted in taken:
        wanted += "'"
    return wanted
