"""Loops that reduce one stretch of rows in each iteration, in both of PyTorch's spellings."""

import numpy as np
import pytest

from tests.importer.models import computed, imported, noise
from tests.importer.test_loops import assert_agrees, model_of
from webnn_server.app.errors import InvalidError

INPUTS = "g (int64[n] ids, float[n] gains, int64[m] edges) => (float[?,4] y)"
# Bags that are in order, and then ones that are empty, overlap, go backward or pass the end.
CALLS = [
    {"ids": np.arange(count) % 4, "gains": noise(count), "edges": edges}
    for count, edges in [(9, [0, 2, 3, 9]), (6, [1, 1, 5, 2, -1, 40]), (0, [0, 0]), (1, [0, 1])]
]


def counted_by_m(reduction):
    return model_of(
        f"""{INPUTS} {{ m = Size(edges)  count = Sub(m, one)  second = Add(first, one)
          y = Loop(count, yes) <body = b (int64 i, bool c) => (bool c2, float[4] bag) {{
            j = Add(i, one)  a = Gather(edges, i)  b = Gather(edges, j)
            from = Unsqueeze(a, first)  to = Unsqueeze(b, first)
            own = Slice(ids, from, to, first)  rows = Gather(w, own)
            factors = Slice(gains, from, to)  column = Unsqueeze(factors, second)
            scaled = Mul(rows, column)  bag = {reduction}<keepdims=0>(scaled, first)
            c2 = Identity(c) }}> }}"""
    )


def counted_by_its_state(step="one"):
    return model_of(
        f"""{INPUTS} {{ m = Size(edges)  count = Sub(m, one)  c0 = Less(zero, count)
          rows = Gather(w, ids)  e = SequenceEmpty()  two = Add(one, one)
          q, last = Loop("", c0, e, zero) <body = b (int64 i, bool c, seq(float[]) p, int64 k)
              => (bool c2, seq(float[]) p2, int64 k2) {{
            at = Unsqueeze(k, first)  next = Add(at, one)  after = Add(at, two)
            from = Slice(edges, at, next)  to = Slice(edges, next, after)
            is_empty = Equal(from, to)
            bag = If(is_empty) <
              then_branch = t () => (float[1,4] a) {{ a = ReduceMin(w, first) }},
              else_branch = f () => (float[1,4] b) {{
                own = Slice(rows, from, to)  b = ReduceSum(own, first) }}>
            p2 = SequenceInsert(p, bag)  k2 = Add(k, {step})  c2 = Less(k2, count) }}>
          y = ConcatFromSequence<axis=0>(q) }}"""
    )


@pytest.mark.parametrize("reduction", ["ReduceSum", "ReduceMean"])
def test_bags_are_reduced_without_a_loop(engine, reduction):
    assert not assert_agrees(None, counted_by_m(reduction), CALLS).loops
    assert_agrees(engine, counted_by_m(reduction), CALLS[1:3])


@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceMin"])
def test_the_extreme_of_each_bag(reduction):
    assert not assert_agrees(None, counted_by_m(reduction), CALLS[:1]).loops


@pytest.mark.parametrize(("step", "has_loop"), [("one", False), ("two", True)])
def test_a_counter_in_the_state_must_count_by_one(step, has_loop):
    assert bool(assert_agrees(None, counted_by_its_state(step), CALLS).loops) == has_loop


def test_only_an_index_within_a_bag_must_be_in_its_table():
    graph, feeds = imported(counted_by_m("ReduceSum")), {"ids": [1, 99], "gains": [1, 1]}
    assert computed(None, graph, feeds | {"edges": [0, 1]})["y"].shape == (1, 4)
    with pytest.raises(InvalidError, match="an index on axis 0 is 99"):
        computed(None, graph, feeds | {"edges": [0, 2]})


def with_edges(nodes):
    """A loop over `count` bags of x, whose `nodes` give `from` and `to`."""
    return model_of(
        f"""g (float[n,4] x, int64[m] edges, int64 count) => (float[?,4] y) {{
          size = Shape<end=1>(x)
          y = Loop(count, yes) <body = b (int64 i, bool c) => (bool c2, float[4] bag) {{
            at = Unsqueeze(i, first)  next = Add(at, one)  after = Add(next, one)  {nodes}
            own = Slice(x, from, to)  bag = ReduceSum<keepdims=0>(own, first)
            c2 = Identity(c) }}> }}"""
    )


def test_the_last_bag_may_end_without_an_edge():
    model = with_edges("""from = Slice(edges, at, next)  has_next = Less(next, count)
        to = If(has_next) <
          then_branch = t () => (int64[1] a) { a = Slice(edges, next, after) },
          else_branch = f () => (int64[1] b) { b = Identity(size) }>""")
    calls = [{"x": noise(9, 4), "edges": edges, "count": len(edges)} for edges in ([0, 2, 5], [1])]
    assert_agrees(None, model, calls)


def test_no_bags_need_no_edges():
    model = with_edges("from = Slice(edges, at, next)  to = Slice(edges, next, after)")
    calls = [{"x": noise(9, 4), "edges": np.arange(n), "count": n // 2} for n in (0, 4)]
    assert not assert_agrees(None, model, calls).loops


def test_all_the_suffixes_of_a_tensor_are_not_held_at_once():
    model = with_edges("from = Identity(at)  to = Identity(size)")
    assert assert_agrees(None, model, [{"x": noise(5, 4), "edges": [0], "count": 5}]).loops
