"""Symbolic sizes against plain integers."""

import operator
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webnn_server.ops.sizes import (
    Sizing,
    Trace,
    UnknownSizeError,
    apply,
    assume_equal,
    bounds,
    larger,
    quotient,
    same,
    smaller,
)
from webnn_server.ops.sizes.table import SizeTable

NAMES = "abc"
OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // (b * b + 1),
    "%": lambda a, b: a % (b * b + 1),
    "min": smaller,
    "max": larger,
    "abs": lambda a, b: abs(a) + b,
    "if <": lambda a, b: a if a < b else 2 * b,
    "if ==": lambda a, b: 7 if a == b else a,
    "pin": lambda a, b: int(a) + b,
}
expressions = st.recursive(
    st.sampled_from(NAMES) | st.integers(-3, 8),
    lambda inner: st.tuples(st.sampled_from(sorted(OPERATIONS)), inner, inner),
    max_leaves=8,
)
values = st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(0, 9)))


def worked_out(expression, named):
    if not isinstance(expression, tuple):
        return named(expression) if isinstance(expression, str) else expression
    name, a, b = expression
    return OPERATIONS[name](worked_out(a, named), worked_out(b, named))


@settings(max_examples=400)
@given(expressions, values, st.lists(values, min_size=8, max_size=8))
def test_wherever_the_guards_hold_an_expression_has_the_integers_value(expression, first, others):
    trace = Trace(first)
    size = worked_out(expression, trace.named)
    assert trace.at(first)
    for sizes in (first, *others):
        if evaluate := trace.at(sizes):
            low, high = bounds(size)
            assert low <= evaluate(size) == worked_out(expression, sizes.__getitem__) <= high


def test_equal_expressions_are_seen_to_be():
    a, b = map(Sizing().named, "ab")
    assert same((a + b) * 64 // 64 - a, b)
    assert same(((a - 1) // 2 + 1 - 1) // 2 + 1, (a + 3) // 4)
    assert same(-a % 32 + a, (a + 31) // 32 * 32)
    assert same(quotient(12 * a * (a + b), 4 * (a + b)), 3 * a)
    assert quotient(a + b, a) is None


def test_without_values_only_what_no_size_meets_is_false():
    a, b = map(Sizing().named, "ab")
    assert [4 * a == 6, a + 2 == 1, a + 2 <= 1, a + b < a] == [False] * 4
    assert a <= 1 and a >= 5 and a != b
    assert a == 3 and a == 4  # a comparison records nothing
    assert assume_equal(a, 3) and not assume_equal(a, 4)
    with pytest.raises(UnknownSizeError):
        int(b)


def test_a_derived_name_is_short_and_no_dimensions_own():
    sizing = Sizing()
    a, taken = sizing.named("a"), sizing.named("(a+1)")
    assert repr(a + 1) != repr(taken) == "(a+1)"
    for _ in range(3000):
        a = (a * a + taken) // 3
    assert len(repr(a)) < 50


def test_a_thread_that_overtakes_another_in_an_evaluation_leaves_it_right():
    """Calls of equal sizes share one, on the event loop, on workers and on the device thread."""
    overtaking = []

    def doubled(size):
        if overtaking:
            with ThreadPoolExecutor() as pool:
                assert pool.submit(evaluate, overtaking.pop()).result() == 10
        return 2 * size

    trace = Trace({"a": 3})
    first = apply(doubled, trace.named("a"))
    second = apply(operator.neg, first)
    evaluate = trace.at({"a": 5})
    overtaking.append(first)
    assert [evaluate(first), evaluate(second)] == [10, -10]


def test_a_table_gives_what_evaluating_each_size_does():
    trace = Trace({"n": 5})
    n = trace.named("n")
    table = SizeTable({"a": 3 * n, "b": 7, "c": 3 * n, "d": n * n // 2, "e": 7})
    evaluate = trace.at({"n": 9})
    assert list(table.at(evaluate).items()) == list(zip("abcde", (27, 7, 27, 40, 7), strict=True))
    assert table.total(evaluate) == 108
