import numpy as np
import pytest

from tests.device.accuracy import FUNCTIONS, errors_in_ulp, measure, worst_error
from tests.device.checks import EFFORT, bits
from tests.graphs import call

COUNT = 100_000 * EFFORT
EDGES = [0, 1e-45, 3e-45, 1e-40, 2**-127, 2**-126, 2**-100, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 2, 3]
EDGES += [2**23 + 1, 2**24, 2**24 + 2, 2**127, 3.4028234e38, np.inf, np.nan]


def floats_with_exponents(random, low, high):
    """By biased exponent: 0 is subnormal, and 255 is NaN."""
    words = random.integers(low << 23, (high + 1) << 23, COUNT) >> random.choice(
        [0, 0, 0, 20] if low == 0 else [0], COUNT
    )
    short = words & -(1 << random.integers(0, 24, COUNT))  # few digits make ties common
    return (short | random.integers(0, 2, COUNT) << 31).astype(np.uint32).view(np.float32)


def with_edge_pairs(*pairs):
    edges = np.array([*EDGES, *(-x for x in EDGES)], np.float32)
    pairs = (*pairs, [side.ravel() for side in np.meshgrid(edges, edges)])
    return (np.concatenate(side, dtype=np.float32) for side in zip(*pairs, strict=True))


def assert_within(limit, got, exact, *arguments):
    errors = errors_in_ulp(got, exact)
    at = errors.argmax()
    assert errors[at] <= limit, f"{[x[at] for x in arguments]} gave {got[at]}, not {exact[at]}"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_unary_functions_are_accurate_over_the_whole_range(engine, name):
    for dtype, limit in (("float32", 16 if name == "gelu" else 4), ("float16", 1)):
        error, argument = worst_error(engine, name, dtype)
        assert error <= limit, f"{dtype} {argument!r}"


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_arithmetic_is_correctly_rounded_even_for_subnormals(engine, name):
    random = np.random.default_rng(0)
    tiny, middle, huge, every = (0, 30), (97, 157), (225, 254), (0, 255)
    ranges = [(tiny, tiny), (tiny, middle), (middle, tiny), (middle, huge), (every, every)]
    a, b = with_edge_pairs(*([floats_with_exponents(random, *r) for r in pair] for pair in ranges))
    got, exact = measure(engine, call(name, "y", a="a", b="b"), a=a, b=b)
    assert_within(0.5, got, exact, a, b)
    zeros = exact == 0
    np.testing.assert_array_equal(bits(got[zeros]), bits(exact[zeros].astype(np.float32)))


def test_pow_is_accurate_wherever_its_result_is_in_range(engine):
    random = np.random.default_rng(0)
    pairs = [[floats_with_exponents(random, 0, 255) for _ in range(2)]]
    near_one = 1 + random.normal(0, 1, COUNT) * 2.0 ** random.integers(-23, -2, COUNT)
    for base in (floats_with_exponents(random, 0, 254), near_one, random.uniform(0.5, 2, COUNT)):
        size = np.abs(base).astype(np.float32)
        with np.errstate(all="ignore"):
            exponent = random.uniform(-152, 130, COUNT) / np.log2(size.astype(float))
        pairs += [(size, exponent), (-size, np.rint(exponent))]
    a, b = with_edge_pairs(*pairs)
    assert_within(8, *measure(engine, call("pow", "y", a="a", b="b"), a=a, b=b), a, b)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("linear", {"alpha": 0.1, "beta": -0.3}),
        ("linear", {"alpha": 1e-30, "beta": -3e-38}),
        ("elu", {"alpha": -1e-38}),
        ("leakyRelu", {"alpha": 1e30}),
    ],
)
def test_parameters_do_not_spoil_an_activation(engine, name, options):
    random = np.random.default_rng(0)
    root = np.float32(-options.get("beta", 0) / options["alpha"])
    near_root = (root.view(np.uint32) + np.arange(-500, 500)).astype(np.uint32).view(np.float32)
    x = np.concatenate([floats_with_exponents(random, 0, 255), near_root])
    assert_within(4, *measure(engine, call(name, "y", input="x", options=options), x=x), x)
