"""Every value of every field of `Tuning`, on small forms of the probes."""

from contextlib import closing
from functools import cache

from webnn_server.app.tuning.probes import PROBES, probe
from webnn_server.app.tuning.trials import Trials
from webnn_server.shaders.tuning import CPU, Tuning, candidates

SCALE = 2  # the smallest at which products get their large tiles
# Every tile meets these. The other probes meet only those that share a turn with other fields.
OF_TILES = ("tall product", "4-bit product")


@cache
def small_probes():
    return [probe(name, SCALE) for name in PROBES]


def covering():
    """Tunings that between them hold every candidate, each with the probes to run under it."""
    values = {field: candidates(field) for field in Tuning.model_fields}
    others = max(len(each) for field, each in values.items() if field != "tile")
    for turn in range(len(values["tile"])):
        tuning = Tuning(**{field: each[turn % len(each)] for field, each in values.items()})
        if turn and tuning.tile.startswith("staged"):  # or so small a product gets the least tile
            tuning = tuning.but(busy_threads=512)
        yield tuning, [x for x in small_probes() if turn < others or x.name in OF_TILES]
    wide = probe("element-wise", 4 * SCALE)  # the small ones leave any device short of threads
    for threads in candidates("busy_threads"):
        yield CPU.but(busy_threads=threads), [wide]


def check_candidates(engine):
    with closing(Trials(engine)) as trials:
        for tuning, probes in covering():
            for each in probes:
                assert trials.of(each, tuning).fault is None, (each.name, tuning)
