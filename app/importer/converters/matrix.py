"""Matrix products."""

import math
from collections import Counter

from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, emit
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.tensor import DataType


def as_matrices(a: OnnxValue, b: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """Reshape a vector on the left to a row, and one on the right to a column."""
    return a.reshape(1, a.size) if a.rank == 1 else a, b.reshape(b.size, 1) if b.rank == 1 else b


def without_added_axes(product: OnnxValue, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    """Remove from a product the axes that `as_matrices` added to its factors."""
    *batch, rows, columns = product.shape
    return product.reshape(*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1))


@converts("MatMul", note="Floats only.")
def matmul(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    data_type = a.data_type
    if data_type is DataType.FLOAT16 and b.array is None and (scores := a.arguments_of("softmax")):
        # Attention weights are small, and float16 would round away much of each.
        a = emit("softmax", scores["input"].cast(DataType.FLOAT32), scores["axis"])
        b = b.cast(DataType.FLOAT32)
    return without_added_axes(emit("matmul", *as_matrices(a, b)), a, b).cast(data_type)


@converts("Gemm", note="Floats only.")
def gemm(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    c: OnnxValue | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> OnnxValue:
    c = c if beta else None
    if a.rank != 2:
        if trans_a and a.rank > 2:
            a = a.transpose(*range(a.rank - 2), a.rank - 1, a.rank - 2)
        if c and c.rank > 1:
            c = c.expand(site.shape).reshape(-1, site.shape[-1])
        a, trans_a = a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), 0
    transposes = {"a_transpose": bool(trans_a), "b_transpose": bool(trans_b)}
    return emit("gemm", a, b, c=c, alpha=alpha, beta=beta, **transposes).reshape(*site.shape)


Term = tuple[OnnxValue, str]  # a tensor, and a letter for each of its axes


def _arrange(term: Term, *groups: str) -> OnnxValue:
    """Transpose and reshape a term so that it has one axis for each group of letters."""
    x, letters = term
    sizes = dict(zip(letters, x.shape, strict=True))
    ordered = x.transpose(*map(letters.index, "".join(groups)))
    return ordered.reshape(*(math.prod(sizes[letter] for letter in group) for group in groups))


def _simplify(term: Term, needed: str) -> Term:
    """Take the diagonal of each repeated letter, and sum over the letters not `needed`."""
    x, letters = term
    for letter, count in Counter(letters).items():
        if count > 1:
            require_fixed(length := x.shape[letters.index(letter)])
            order = sorted(range(x.rank), key=lambda axis: letters[axis] == letter)
            x = x.transpose(*order)
            x = x.reshape(*x.shape[:-count], length**count)
            x = x.narrow(x.rank - 1, 0, length**count, sum(length**n for n in range(count)))
            letters = letters.replace(letter, "") + letter
    if summed := [axis for axis, letter in enumerate(letters) if letter not in needed]:
        x = emit("reduceSum", x, axes=summed)
    return x, "".join(letter for letter in letters if letter in needed)


def _contract(left: Term, right: Term, needed: str) -> Term:
    (a, ours), (b, theirs) = _simplify(left, needed + right[1]), _simplify(right, needed + left[1])
    sizes = dict(zip(ours, a.shape, strict=True))
    for letter, size in zip(theirs, b.shape, strict=True):
        sizes[letter] = broadcast_shapes((size,), (sizes.get(letter, 1),))[0]
    a, b = a.expand([sizes[x] for x in ours]), b.expand([sizes[x] for x in theirs])
    batch = "".join(x for x in ours if x in theirs and x in needed)
    inner = "".join(x for x in ours if x in theirs and x not in needed)
    rows = "".join(x for x in ours if x not in theirs)
    columns = "".join(x for x in theirs if x not in ours)
    factors = _arrange((a, ours), batch, rows, inner), _arrange((b, theirs), batch, inner, columns)
    letters = batch + rows + columns
    return emit("matmul" if inner else "mul", *factors).reshape(
        *map(sizes.__getitem__, letters)
    ), letters


@converts("Einsum", note="Products that sum over an axis are for floats only.")
def einsum(site: Site, *inputs: OnnxValue, equation: str) -> OnnxValue:
    sources, arrow, target = equation.replace(" ", "").partition("->")
    spelled = list(zip(inputs, sources.split(","), strict=True))
    widths = [x.rank - len(letters.replace("...", "")) for x, letters in spelled]
    dots = "01234567"[: max(widths)]  # the letters for the axes of an ellipsis
    terms = [
        (x, letters.replace("...", dots[len(dots) - width :]))
        for (x, letters), width in zip(spelled, widths, strict=True)
    ]
    if not arrow:
        target = "..." + "".join(
            sorted(x for x in sources if x.isalpha() and sources.count(x) == 1)
        )
    target = target.replace("...", dots)
    result = terms.pop(0)
    while terms:
        other = terms.pop(0)
        result = _contract(result, other, target + "".join(letters for _, letters in terms))
    return _arrange(_simplify(result, target), *target)
