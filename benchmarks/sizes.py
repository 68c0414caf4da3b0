"""What named dimensions cost: a size not seen before, and the same size in a fixed graph."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import models
from benchmarks.contenders import as_tensors
from benchmarks.models import Model
from benchmarks.scaling import interleaved
from benchmarks.tables import table
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import Model as LoadedModel
from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.model import import_file

SEEN, UNSEEN, ROUNDS = 8, 20, 21
LONGEST_CACHE = 512
Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Subject:
    name: str
    make: Callable[..., Model]
    ranges: tuple[tuple[int, int], ...]  # of each dimension
    twins: tuple[Sizes, ...]  # a round size, and one that nothing divides


_PICTURES = ((1, 1), (64, 320), (64, 320)), ((1, 224, 224), (1, 203, 157))
SUBJECTS = (
    Subject("MiniLM", models.minilm_batch, ((1, 3), (4, 128)), ((1, 128), (3, 45))),
    Subject("ResNet-18", models.resnet18, *_PICTURES),
    Subject("MobileNetV2-style", models.mobilenet, *_PICTURES),
    Subject(
        "distilgpt2",
        models.distilgpt2_cached,
        ((1, 1), (1, 1), (1, LONGEST_CACHE)),
        ((1, 1, 127), (1, 1, 300)),
    ),
)


def _imported(model: Model, dimensions: Mapping[str, int]) -> Graph:
    graph = import_file(model.path, Choices(dimensions))
    return read_bundle(b"".join(write_bundle(graph)))


def _distinct_sizes(subject: Subject) -> Iterator[Sizes]:
    random, seen = np.random.default_rng(0), set()
    while True:
        sizes = tuple(int(random.integers(*ends, endpoint=True)) for ends in subject.ranges)
        if sizes not in seen:
            seen.add(sizes)
            yield sizes


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _new_sizes(engine: Engine, subject: Subject, named: LoadedModel) -> list[str]:
    ratios, without_shader = [], []
    # Made beforehand, or only the first call of each pair would find the processor's caches cold.
    trials = itertools.islice(_distinct_sizes(subject), SEEN + UNSEEN)
    for feeds in [as_tensors(subject.make(*sizes).inputs) for sizes in trials]:
        compute = partial(engine.compute, named, feeds)
        before = len(engine.device.pipelines)
        ratios.append(_seconds(compute) / _seconds(compute))
        without_shader.append(len(engine.device.pipelines) == before)
    return [
        f"{statistics.median(ratios[SEEN:]):.2f}×",
        f"{sum(without_shader[SEEN:])} of {UNSEEN}",
        str(len(named.plans)),
    ]


def _against_twin(engine: Engine, subject: Subject, named: LoadedModel, sizes: Sizes) -> str:
    model = subject.make(*sizes)
    feeds = as_tensors(model.inputs)
    with engine.holding(_imported(model, model.dimensions)) as fixed:
        tasks = {
            "named": partial(engine.compute, named, feeds),
            "fixed": partial(engine.compute, fixed, feeds),
        }
        ms = interleaved(tasks, ROUNDS)
    return f"{ms['named'] / ms['fixed']:.2f}× at {'×'.join(map(str, sizes))}"


def row(subject: Subject) -> list[str]:
    """On a device of its own, which has compiled no shader yet."""
    with (
        closing(Engine()) as engine,
        engine.holding(_imported(subject.make(), {})) as named,
    ):
        new = _new_sizes(engine, subject, named)
        twins = (_against_twin(engine, subject, named, sizes) for sizes in subject.twins)
        return [subject.name, *new, ", ".join(twins)]


def decoder_plans(engine: Engine) -> str:
    model = models.distilgpt2_cached()
    with engine.holding(_imported(model, {})) as named:
        for cached in range(1, LONGEST_CACHE + 1):
            engine.prepare(named, model.dimensions | {"cached_tokens": cached})
        count = len(named.plans)
    return f"distilgpt2 needs {count} plans for all caches from 1 to {LONGEST_CACHE} tokens."


def named_dimensions(engine: Engine) -> str:
    heads = ["Model", "First call over second", "Sizes with no new shader", "Plans"]
    heads.append("Time over a fixed-size import")
    return f"{table(heads, map(row, SUBJECTS))}\n\n{decoder_plans(engine)}"
