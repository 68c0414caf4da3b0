"""Makes a piece smaller and plainer for as long as an implementation still gets it wrong."""

import time
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import combinations, count
from typing import Any

import numpy as np

from webnn_server.app.comparison.judging import Judge, Judgement, judge
from webnn_server.app.comparison.piece import Piece, checked, options_of
from webnn_server.app.comparison.sides import Side
from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.errors import InvalidError, TooLargeError
from webnn_server.app.graph.model import Node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array, Shape

MOST_SECONDS = 60
_SMALL_ELEMENTS = 48  # in and out; a case that has this few is not cut further
_LONG_DATA = 256  # elements, from which a tensor is better written as one repeated value
_CLEAR_SHARE = 4  # a fault that is this clear stays so
_SIZE_ARGUMENTS = (
    *("newShape", "sizes", "starts", "splits", "outputSizes", "windowDimensions"),
    *("groups", "hiddenSize", "steps"),
)

Call = dict[str, Any]
# Where a size is written: a given tensor and its axis, or a call, its argument and the item.
Slot = tuple[str, int] | tuple[int, str, int | None]


@dataclass(frozen=True)
class Case:
    """A piece that is wrong, with the evidence."""

    piece: Piece
    got: Mapping[str, Tensor]
    allowed: Mapping[str, Array]
    judgement: Judgement

    @property
    def is_open(self) -> bool:
        """Whether any value is right for some element. A test cannot say that."""
        return any(np.isinf(allowed).any() for allowed in self.allowed.values())


def tried(piece: Piece, side: Side) -> Case | None:
    """Run a piece, and return it as a case if the result is wrong."""
    try:
        got = side.run(piece)
    except (RefusedError, TooLargeError):
        return None
    allowed = Judge(piece).allowed(piece)
    judgement = judge(piece, got, allowed)
    return Case(piece, got, allowed, judgement) if judgement.is_wrong else None


def _arguments(call: Call) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each argument and option of a call, as its container and its key."""
    for item in call["arguments"]:
        container = item.get("options", item)
        yield from ((container, key) for key in container)


def _sizes(piece: Piece) -> dict[Slot, int]:
    sizes: dict[Slot, int] = {}
    for name, tensor in piece.given.items():
        sizes |= {(name, axis): size for axis, size in enumerate(tensor.descriptor.shape)}
    for at, call in enumerate(piece.calls):
        for container, key in _arguments(call):
            if key in _SIZE_ARGUMENTS and isinstance(value := container[key], list):
                sizes |= {(at, key, item): size for item, size in enumerate(value)}
            elif key in _SIZE_ARGUMENTS:
                sizes[at, key, None] = value
    return sizes


def _resizings(sizes: Mapping[Slot, int]) -> Iterator[dict[Slot, int]]:
    """Propose smaller sizes, the largest first. Most proposals are invalid, and cost nothing.

    Equal sizes may have to change together, as may a size's multiples across a reshape.
    """
    for size in sorted({size for size in sizes.values() if size > 1}, reverse=True):
        equal = [slot for slot, own in sizes.items() if own == size]
        lengths = range(len(equal), 0, -1) if len(equal) <= 6 else (len(equal), 2, 1)
        multiples = {
            slot: own // size for slot, own in sizes.items() if own > size and not own % size
        }
        for new in sorted({min(2, size - 1), size // 8, (size + 1) // 2, size * 3 // 4} - {0}):
            for slots in (each for length in lengths for each in combinations(equal, length)):
                yield dict.fromkeys(slots, new)
                if multiples:
                    yield dict.fromkeys(slots, new) | {x: n * new for x, n in multiples.items()}


@dataclass(frozen=True)
class _Draft:
    """A piece that is being changed, and may not be valid."""

    calls: list[Call]
    given: dict[str, Tensor]
    constants: frozenset[str]
    wanted: frozenset[str]

    @classmethod
    def of(cls, piece: Piece) -> "_Draft":
        return cls(deepcopy(piece.calls), dict(piece.given), piece.constants, piece.wanted)

    def change(self, name: str, how: Callable[[Array], Array]) -> None:
        tensor = self.given[name]
        self.given[name] = Tensor(
            tensor.data_type, np.asarray(how(tensor.array), tensor.array.dtype)
        )

    def _wrap_indices(self, node: Node, shape: Shape) -> None:
        """Keep indices in range, since what others do there would be another fault."""
        if (name := str(node.operands.get("indices"))) in self.given:
            axis = getattr(node.operator, "axis", None)
            limits = shape[: self.given[name].array.shape[-1]] if axis is None else shape[axis]
            self.change(name, lambda indices: np.fmod(indices, limits))

    def finished(self) -> Piece | None:
        try:
            builder = checked(self.calls, self.given, self.constants)
        except InvalidError:
            return None
        for node in builder.nodes:
            self._wrap_indices(node, builder.descriptors[node.operand_names[0]].shape)
        return Piece.computed(self.calls, self.given, self.constants, self.wanted)


def _cropped(piece: Piece, resizing: Mapping[Slot, int], centres: Mapping[int, int]) -> _Draft:
    """Change sizes. An axis is cut around the index that `centres` has for its size, or else 0."""
    draft = _Draft.of(piece)
    for slot, new in resizing.items():
        if len(slot) == 2:
            name, axis = slot
            tensor = draft.given[name]
            size = tensor.array.shape[axis]
            start = min(max(centres.get(size, 0) - new // 2, 0), size - new)
            window = (slice(None),) * axis + (slice(start, start + new),)
            draft.given[name] = Tensor(tensor.data_type, tensor.array[window])
        else:
            at, key, item = slot
            container = next(x for x, own in _arguments(draft.calls[at]) if own == key)
            if item is None:
                container[key] = new
            else:
                container[key][item] = new
    return draft


def _smaller(case: Case) -> Iterator[tuple[object, _Draft]]:
    """Propose crops: around the worst element, at the start, and at the end."""
    piece, worst = case.piece, case.judgement.worst
    if piece.size <= _SMALL_ELEMENTS:
        return
    sizes = _sizes(piece)
    shape = piece.values[worst.output].array.shape if worst else ()
    around = dict(zip(shape, worst.index if worst else (), strict=True))
    for resizing in _resizings(sizes):
        old = {sizes[slot] for slot in resizing}
        near = {size: at for size, at in around.items() if size in old}
        for centres in (near, {}, {size: size for size in old}):
            key = [(slot, sizes[slot], new) for slot, new in resizing.items()], centres
            yield repr(key), _cropped(piece, resizing, centres)


def _fewer_options(case: Case) -> Iterator[tuple[object, _Draft]]:
    piece = case.piece
    for at, call in enumerate(piece.calls):
        for option in options_of(call):
            draft = _Draft.of(piece)
            del draft.calls[at]["arguments"][-1]["options"][option]
            yield (at, option), draft
    yield "inner outputs", replace(_Draft.of(piece), wanted=frozenset())


def _two_digits(array: Array) -> Array:
    return np.reshape([float(f"{x:.2g}") for x in array.ravel().tolist()], array.shape)


def _made_up(array: Array) -> Array:
    """Return sixteenths from 0.5 to 2, which differ from their neighbours."""
    sixteenths = np.random.default_rng(array.size).permutation(np.arange(8, 33) / 16)
    return np.resize(sixteenths, array.shape)


def _plainer_data(case: Case) -> Iterator[tuple[object, _Draft]]:
    """Propose data that is short to write and that does not cancel, as WPT's tolerances assume.

    Each way starts from what the earlier ones have left, so the plainest come last.
    """
    for name, tensor in case.piece.given.items():
        ways: list[Callable[[Array], Array]] = []
        if tensor.data_type.is_float and tensor.descriptor.size < 1 << 16:
            ways += [lambda x: np.where(np.isfinite(x), x, 1), abs, _two_digits]
            ways += [lambda x: np.copysign(_made_up(x), x), _made_up]
        if tensor.descriptor.size >= _LONG_DATA:
            ways += [lambda x: np.full_like(x, x.flat[0]), lambda x: np.full_like(x, x.max())]
        for at, way in enumerate(ways):
            draft = _Draft.of(case.piece)
            with np.errstate(over="ignore"):
                draft.change(name, way)
            if not np.array_equal(draft.given[name].array, tensor.array):
                yield (name, at), draft


def _plainer_names(case: Case) -> Iterator[tuple[object, _Draft]]:
    """Propose naming each operand after its parameter or operator, rather than as the model did."""
    piece, names = case.piece, dict[str, str]()

    def rename(old: str, new: str) -> str:
        numbered = (f"{new}{number}" if number > 1 else new for number in count(1))
        return names.setdefault(old, next(x for x in numbered if x not in names.values()))

    draft = _Draft.of(piece)
    for node, call in zip(piece.nodes, draft.calls, strict=True):
        for container, key in _arguments(call):
            if isinstance(operand := node.operands.get(key), str):
                container[key] = rename(operand, key)
            elif operand:
                container[key] = [rename(each, "input") for each in operand]
        new = "output" if node is piece.nodes[-1] else f"{call['name']}Output"
        outputs = [rename(name, new) for name in node.outputs]
        call["outputs"] = outputs if node.operator.returns_list else outputs[0]
    given = {names[name]: tensor for name, tensor in piece.given.items()}
    constants = frozenset(new for old, new in names.items() if old in piece.constants)
    wanted = frozenset(new for old, new in names.items() if old in piece.wanted)
    yield "names", _Draft(draft.calls, given, constants, wanted)


def _can_replace(proposed: Case, case: Case) -> bool:
    """Return whether a case shows the same fault as clearly. One with no open result is better."""
    if proposed.is_open != case.is_open:
        return case.is_open
    new, old = proposed.judgement, case.judgement
    overflows = [bool(x.worst and x.worst.has_overflowed) for x in (new, old)]
    is_same_kind = bool(new.misfit) == bool(old.misfit) and overflows[0] == overflows[1]
    return is_same_kind and new.share >= min(old.share, _CLEAR_SHARE)


def shrink(case: Case, side: Side) -> Case:
    """Return the smallest case that was found in `MOST_SECONDS`."""
    deadline = time.monotonic() + MOST_SECONDS
    for proposals in (*[_fewer_options, _smaller] * 2, _plainer_data, _plainer_names):
        seen: set[object] = set()
        pending = proposals(case)
        while (proposal := next(pending, None)) and time.monotonic() < deadline:
            key, draft = proposal
            if key in seen:
                continue
            seen.add(key)
            piece = draft.finished()
            # Without an option such as strides, a result may grow.
            found = piece and piece.size <= 2 * case.piece.size and tried(piece, side)
            if found and _can_replace(found, case):
                case, pending = found, proposals(found)
    return case
