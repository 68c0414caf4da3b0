"""The Random… family, on the device."""

import math

import numpy as np
import pytest

from tests.importer.models import computed, from_text, imported, noise, one_node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.random import threefry
from webnn_server.ops.tensor import DataType

COUNT = 100_000


def test_the_generator_gives_its_published_first_answer():
    words = threefry(np.zeros(1, np.uint32), (0, 0))
    assert [word.item() for word in words] == [0x6B200159, 0x99BA4EFE]


@pytest.mark.parametrize(
    ("op_type", "options", "share_below"),
    [
        ("RandomUniform", {"low": -1.0, "high": 3.0}, lambda x: (x + 1) / 4),
        ("RandomNormal", {"mean": 2.0, "scale": 0.5**0.5}, lambda x: (1 + math.erf(x - 2)) / 2),
    ],
)
def test_distributions(engine, op_type, options, share_below):
    count = 4_000_000
    model, _ = one_node(op_type, shape=[count], seed=1.5, **options)
    x = computed(engine, imported(model), {})["y0"].astype(float)
    shares = np.array([share_below(each) for each in np.sort(x)[::400]])
    gaps = shares - np.arange(0, count, 400) / count
    assert abs(gaps).max() < 1.95 / count**0.5  # Kolmogorov's test, at 0.1%
    for lag in (1, 2, 4, 1024):
        assert abs(np.corrcoef(x[lag:], x[:-lag])[0, 1]) < 4 / count**0.5


@pytest.mark.parametrize("size", ["n", "64"])
def test_only_a_seed_repeats(engine, size):
    model = from_text(f"""
        g (float[{size}] x) => (a, b, one, again, two) {{
            a = RandomNormalLike(x)
            b = RandomNormalLike(x)
            one = RandomNormalLike<seed = 1.0>(x)
            again = RandomNormalLike<seed = 1.0>(x)
            two = RandomNormalLike<seed = 1.5>(x)
        }}""")
    with engine.holding(imported(model)) as held:
        runs = [engine.compute(held, {"x": Tensor(DataType.FLOAT32, noise(64))}) for _ in range(2)]
    first, second = ({name: x.array.tobytes() for name, x in run.items()} for run in runs)
    assert first["one"] == first["again"] == second["one"]
    assert len({*first.values(), *second.values()}) == 6


def test_rounding_never_reaches_the_upper_end():
    model, _ = one_node("RandomUniform", shape=[COUNT], dtype=10, seed=0.0)
    assert computed(None, imported(model), {})["y0"].max() == np.float16(1 - 2**-11)


def test_bernoulli_and_multinomial_follow_their_chances():
    chances = np.array([0, 0.1, 0.9, 0], np.float32)
    model, feeds = one_node("Bernoulli", np.tile(chances, (COUNT, 1)), seed=0.0)
    hits = computed(None, imported(model), feeds)["y0"].mean(0, float)
    with np.errstate(divide="ignore"):
        model, feeds = one_node("Multinomial", np.log(chances[None]), sample_size=COUNT, seed=0.0)
    picks = np.bincount(computed(None, imported(model), feeds)["y0"][0], minlength=4) / COUNT
    np.testing.assert_allclose([hits, picks], [chances, chances], rtol=0.04)
