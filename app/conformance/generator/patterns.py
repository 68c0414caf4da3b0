"""What models do with named dimensions, and the rules that hold for them. A run's shapes are
written here, not worked out by the code that they test."""

from collections.abc import Callable, Iterator
from functools import partial

from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.app.conformance.generator.sketch import Sketch
from webnn_server.app.conformance.generator.writing import Test

Start = Callable[[str], Sketch]


def _size_of(g: Sketch, operand: str, axis: int) -> str:
    return str(g("slice", g("shape", operand), [axis], [1]))


def _positions(g: Sketch, operand: str) -> None:
    length = g("squeeze", g("cast", g("shape", operand), "int32"), axes=[0])
    g("range", g.constant(0, "int32"), length, g.constant(1, "int32"))


def _attend_to_cache(g: Sketch) -> None:
    past, new = g.input("past", "cached", 2), g.input("new", "tokens", 2)
    present = g("concat", [past, new], 0)
    g("matmul", g("matmul", new, g("transpose", present)), present)


def _examples(start: Start) -> Iterator[Sketch]:
    """Yield the examples of the dynamic shape proposal."""
    yield (g := start("padding to a block"))
    x = g.input("x", "tokens", 2)
    length = g("cast", _size_of(g, x, 0), "int32")  # neg takes no unsigned type
    missing = g("cast", g("modulusFloor", g("neg", length), g.constant([4], "int32")), "uint32")
    g("padDynamic", x, g.constant([0, 0]), g("concat", [missing, g.constant([0])], 0))
    for tokens, padded in ((1, 4), (5, 8), (4, 4)):
        g.computes([tokens, 2], gives=[padded, 2])
    g.describes([1001, 2], gives=[1004, 2])

    yield (g := start("splitting heads"))
    x = g.input("x", 1, "tokens", 4)
    shape = g("concat", [g("slice", g("shape", x), [0], [2]), g.constant([2, 2])], 0)
    g("transpose", g("reshapeDynamic", x, shape), permutation=[0, 2, 1, 3])
    for tokens in (3, 1):
        g.computes([1, tokens, 4], gives=[1, 2, tokens, 2])
    g.describes([1, 37, 4], gives=[1, 2, 37, 2])

    yield (g := start("reshaping with 0 and -1"))
    x, wanted = g.input("x", "batch", "tokens", 3), g.constant([0, -1, 2], "int32")
    own, (zero, one, rest) = (
        g("cast", g("shape", x), "int32"),
        (g.constant(n, "int32") for n in (0, 1, -1)),
    )
    copied = g("where", g("equal", wanted, zero), own, wanted)
    is_rest = g("equal", copied, rest)
    inferred = g(
        "div", g("reduceProduct", own), g("reduceProduct", g("where", is_rest, one, copied))
    )
    g("reshapeDynamic", x, g("cast", g("where", is_rest, inferred, copied), "uint32"))
    g.computes([2, 2, 3], gives=[2, 3, 2])
    g.refuses([1, 3, 3])
    g.computes([1, 4, 3], gives=[1, 6, 2])

    yield (g := start("a growing cache"))
    g("concat", [g.input("past", 2, "cached", 2), g.input("new", 2, 1, 2)], 1)
    for cached in (1, 2, 3):
        g.computes([2, cached, 2], [2, 1, 2], gives=[2, cached + 1, 2])

    yield (g := start("attending to a growing cache"))
    _attend_to_cache(g)
    for cached, tokens in ((1, 3), (4, 1), (5, 1), (2, 2)):
        g.computes([cached, 2], [tokens, 2], gives=[tokens, 2])

    yield (g := start("computeShapes gives a size that no input has"))
    x = g.input("mask", 1, "tokens")
    g("concat", [x, x], 1)
    for tokens in (37, 1, 100_000):
        g.describes([1, tokens], gives=[1, 2 * tokens])


def _shapes_as_data(start: Start) -> Iterator[Sketch]:
    yield (g := start("shape gives each run's sizes"))
    g("shape", g.input("x", "n", 2, "m"))
    g.computes([1, 2, 3], gives=[3])
    g.computes([2, 2, 1], gives=[3])

    yield (g := start("range counts positions"))
    _positions(g, g.input("x", "tokens"))
    for tokens in (3, 7, 1):
        g.computes([tokens], gives=[tokens])

    yield (g := start("sliceDynamic takes the last row"))
    x = g.input("x", "tokens", 2)
    last = g("sub", _size_of(g, x, 0), g.constant([1]))
    g("sliceDynamic", x, g("concat", [last, g.constant([0])], 0), g.constant([1, 2]))
    for tokens in (4, 1, 2):
        g.computes([tokens, 2], gives=[1, 2])

    yield (g := start("splitDynamic cuts off an odd element"))
    x = g.input("x", "n")
    odd = g("modulusTruncate", g("shape", x), g.constant([2]))
    g("splitDynamic", x, g("concat", [g("sub", g("shape", x), odd), odd], 0), count=2)
    for size in (3, 7):
        g.computes([size], gives=[size - 1])

    yield (g := start("expandDynamic to another operand's shape"))
    g("expandDynamic", g.input("x", "n", 1), g("shape", g.input("like", "n", "m")))
    g.computes([2, 1], [2, 3], gives=[2, 3])
    g.computes([3, 1], [3, 1], gives=[3, 1])

    yield (g := start("tileDynamic by its own length"))
    x = g.input("x", "n")
    g("tileDynamic", x, g("shape", x))
    for size in (2, 3, 1):
        g.computes([size], gives=[size * size])

    yield (g := start("resample2dDynamic to twice the picture"))
    x = g.input("x", 1, 1, "height", "width")
    g("resample2dDynamic", x, sizes=g("mul", g("slice", g("shape", x), [2], [2]), g.constant([2])))
    g.computes([1, 1, 1, 2], gives=[1, 1, 2, 4])
    g.computes([1, 1, 3, 2], gives=[1, 1, 6, 4])

    yield (g := start("unsqueeze and reshapeTo2d"))
    g("reshapeTo2d", g("unsqueeze", g.input("x", "n", "m", 2), [0]), axis=2)
    g.computes([2, 3, 2], gives=[2, 6])
    g.computes([3, 1, 2], gives=[3, 2])


def _deferred_rules(start: Start) -> Iterator[Sketch]:
    """Yield graphs that build, refuse some sizes, and still work afterwards."""
    yield (g := start("one name is one size"))
    g("concat", [g.input("a", "n"), g.input("b", "n")], 0)
    g.refuses([2], [3])
    g.refuses([1], [3])
    g.computes([2], [2], gives=[4])

    yield (g := start("a fixed size and the rank still bind"))
    g("relu", g.input("x", "n", 3))
    g.refuses([2, 4])
    g.refuses([6])
    g.computes([2, 3], gives=[2, 3])

    yield (g := start("two names may be equal, or broadcast"))
    g("add", g.input("a", "n"), g.input("b", "m"))
    g.computes([3], [3], gives=[3])
    g.refuses([2], [3])
    g.computes([1], [4], gives=[4])
    g.computes([2], [1], gives=[2])

    yield (g := start("matmul's inner sizes are compared at each run"))
    g("matmul", g.input("a", 2, "n"), g.input("b", "m", 2))
    g.refuses([2, 3], [2, 2])
    g.computes([2, 3], [3, 2], gives=[2, 2])

    yield (g := start("split's count must divide each run's size"))
    g("split", g.input("x", "n"), 2, count=2)
    g.computes([4], gives=[2])
    g.refuses([5])
    g.computes([2], gives=[1])

    yield (g := start("reshape's element count is compared at each run"))
    g("reshape", g.input("x", "n", 2), [6])
    g.refuses([2, 2])
    g.computes([3, 2], gives=[6])

    yield (g := start("slice must fit each run's size"))
    g("slice", g.input("x", "n"), [1], [2])
    g.refuses([2])
    g.computes([3], gives=[2])

    yield (g := start("squeeze needs a size of 1 at each run"))
    g("squeeze", g.input("x", "n", 2), axes=[0])
    g.refuses([2, 2])
    g.computes([1, 2], gives=[2])

    yield (g := start("a window must fit each run's picture"))
    g(
        "maxPool2d",
        g.input("x", "batch", 1, "height", "width"),
        windowDimensions=[3, 3],
        strides=[2, 2],
    )
    g.describes([8, 1, 224, 225], gives=[8, 1, 111, 112])
    g.refuses([1, 1, 2, 3])
    g.computes([1, 1, 3, 5], gives=[1, 1, 1, 2])


def _refused_at_build(start: Start) -> Iterator[Sketch]:
    yield (g := start("input refuses an empty name"))
    g("relu", g.input("x", "", 3))

    yield (g := start("constant refuses a name"))
    g("relu", g.input("x", "n", data=[1, 2], constant=True))

    yield (g := start("add refuses fixed sizes that differ beside a name"))
    g("add", g.input("a", "n", 3), g.input("b", "n", 4))

    yield (g := start("add refuses types that differ beside a name"))
    g("add", g.input("a", "n"), g.input("b", "n", data_type="int32"))

    yield (g := start("matmul refuses fixed inner sizes that differ beside a name"))
    g("matmul", g.input("a", "n", 3), g.input("b", 4, "m"))

    yield (g := start("concat refuses fixed sizes that differ beside a name"))
    g("concat", [g.input("a", "n", 3), g.input("b", "m", 4)], 0)

    yield (g := start("conv2d refuses rank 3 with names"))
    g("conv2d", g.input("x", "batch", 1, "width"), g.constant([[[[1]]]], "float32"))


def _choices(start: Start) -> Iterator[Sketch]:
    yield (g := start("a cache starts empty"))
    _attend_to_cache(g)
    for cached, tokens in ((0, 3), (3, 1), (0, 1), (2, 0)):
        g.computes([cached, 2], [tokens, 2], gives=[tokens, 2])

    yield (g := start("a sum over a size of 0 is 0"))
    g("reduceSum", g.input("x", "n", 2), axes=[0])
    for size in (3, 0):
        g.computes([size, 2], gives=[2])

    yield (g := start("range may be empty"))
    _positions(g, g.input("x", "tokens"))
    for tokens in (2, 0):
        g.computes([tokens], gives=[tokens])

    for options in ({"value": 7}, {"mode": "edge"}, {"mode": "reflection"}):
        yield (g := start("padDynamic takes {} {}".format(*next(iter(options.items())))))
        x = g.input("x", "n")
        g("padDynamic", x, g("sub", g("shape", x), g.constant([1])), g.constant([1]), **options)
        for size in (2, 4):
            g.computes([size], gives=[2 * size])

    for name in ("modulusFloor", "modulusTruncate"):
        yield (g := start(f"{name} of an integer by 0 is 0"))
        g(name, g.input("x", "n", 1, data_type="int32"), g.constant([0, -4], "int32"))
        g.computes([3, 1], gives=[3, 2])

    yield (g := start("squeeze refuses to leave the rank unknown"))
    g("squeeze", g.input("x", "n", 2))

    yield (g := start("reshape refuses at build a count that no size gives"))
    g("reshape", g.input("x", "n", 2), [7])


def _tests(start: Start, *groups: Callable[[Start], Iterator[Sketch]]) -> list[Test]:
    sketches = [sketch for group in groups for sketch in group(start)]  # each is finished by now
    return [sketch.to_json() for sketch in sketches]


def patterns(draw: Draw) -> list[Test]:
    groups = _examples, _shapes_as_data, _deferred_rules, _refused_at_build
    return _tests(partial(Sketch, draw), *groups)


def our_choices(draw: Draw) -> list[Test]:
    """Test what this server does where the proposal is silent."""
    return _tests(partial(Sketch, draw, extensions=True), _choices)
