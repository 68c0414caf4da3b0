"""The search, on a simulated device whose times are known."""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from webnn_server.app.errors import ServiceError
from webnn_server.app.tuning.search import Search, mean_gain
from webnn_server.app.tuning.trials import Trial
from webnn_server.shaders.tuning import CPU, GPU, Tuning, candidates


@dataclass(frozen=True)
class Simulated:
    """`milliseconds` takes a tuning, and gives None where the result is wrong."""

    name: str
    milliseconds: object
    timed_feeds = None


class SimulatedTrials:
    def __init__(self, noise=lambda: 1):
        @cache
        def running(workload, time):
            kernel = SimpleNamespace(source=str(time), parameters=(), groups=1)
            step = SimpleNamespace(kernel=kernel)
            engine = SimpleNamespace(profile=lambda *_: [(step, time * noise())])
            return Trial(workload, engine, None, fault=None if time else "the result is wrong")

        self.of = lambda workload, tuning: running(workload, workload.milliseconds(tuning))
        self.keep_only = lambda tunings: None


def by(field, times):
    return Simulated(field, lambda tuning: times.get(getattr(tuning, field), 10))


def search(*probes, bundles=(), **options):
    searching = Search(SimulatedTrials(**options), GPU, probes)
    return searching, searching.run(bundles)


@pytest.mark.parametrize("seed", range(3))
def test_every_field_finds_its_best_value_through_noise(seed):
    random = np.random.default_rng(seed)
    values = {field: candidates(field) for field in Tuning.model_fields}
    best = {field: each[random.integers(len(each))] for field, each in values.items()}
    probes = [by(field, {value: 7}) for field, value in best.items()]
    found, _ = search(*probes, noise=lambda: random.choice([1, 1.02, 3]))
    assert found.best == Tuning(**best)


def test_a_slight_gain_leaves_the_default():
    found, results = search(by("strip", {7: 9.9}))
    assert (found.best, mean_gain(results)) == (GPU, 1)


def test_a_runner_up_is_tried_again_beside_later_winners():
    times = {("staged 32x32", 4): 11, ("staged 32x32", 7): 4, (GPU.tile, 7): 8}
    found, results = search(
        Simulated("both", lambda x: times.get((x.tile, x.strip), 10 if x.tile == GPU.tile else 20))
    )
    assert found.best == GPU.but(tile="staged 32x32", strip=7)
    assert mean_gain(results) == pytest.approx(2.5)


def test_a_quick_candidate_that_is_wrong_anywhere_loses():
    found, _ = search(by("strip", {14: 1, 7: 5}), Simulated("edge", lambda x: x.strip != 14))
    assert found.best == GPU.but(strip=7)
    assert found.rejected == {"strip = 14": "edge: the result is wrong"}


def test_a_wrong_default_gives_way_even_to_a_slower_candidate():
    found, results = search(by("pairs_words", {True: 50}), by("pairs_words", {False: None}))
    assert found.best == GPU.but(pairs_words=True)
    assert [result.before for result in results] == [10, None]


def test_it_is_an_error_if_no_candidate_is_right():
    with pytest.raises(ServiceError, match="no candidate works for hopeless"):
        search(Simulated("hopeless", lambda _: None))


def test_a_bundle_decides_between_close_candidates():
    probe = by("tile", {CPU.tile: 2, "subgroup 16": 2.2})
    found, _ = search(probe, bundles=[by("tile", {CPU.tile: 3, "subgroup 16": 2})])
    assert found.best == GPU.but(tile="subgroup 16")


def test_a_bundle_is_never_left_slower_than_by_default():
    found, results = search(by("strip", {7: 1}), bundles=[by("strip", {7: 20})])
    assert (found.best, results[-1].after) == (GPU, 10)
