"""How compile time grows with the length of a chain, for every operator and data type."""

import itertools
import json
import math
import statistics
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.graphs import Json, call
from webnn_server.app.conformance.generator.builders import (
    draw_call,
    draw_descriptor,
    first_operand,
)
from webnn_server.app.conformance.generator.calls import SampleCall
from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph.check import check_graph
from webnn_server.app.runtime.pipelines import Pipelines
from webnn_server.app.runtime.precompile import precompile
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import Descriptor

SHORT, LONG = 10, 100


class Cost(NamedTuple):
    """In processor seconds."""

    whole: float
    slowest_shader: float


def _refitted(name: str, given: Descriptor, wanted: Descriptor, result: str) -> list[Json]:
    """Calls that make an operator's result fit to be its operand."""
    if given == wanted:
        return [call("identity", result, input=name)]
    steps: list[tuple[str, Json]] = [
        ("cast", {"dataType": wanted.data_type}),
        ("reshape", {"newShape": [given.size]}),
        ("tile", {"repetitions": [math.ceil(wanted.size / given.size)]}),
        ("slice", {"starts": [0], "sizes": [wanted.size]}),
        ("reshape", {"newShape": wanted.shape}),
    ]
    names = [name, *(f"{result}.{at}" for at in range(len(steps) - 1)), result]
    return [
        call(kind, names[at + 1], input=names[at], **more) for at, (kind, more) in enumerate(steps)
    ]


def chain(sample: SampleCall, length: int) -> Json:
    """Each call's first operand that a cast can make is made from the result of the one before."""
    single = sample.graph()
    graph = check_graph(single)
    first = next(name for name, x in sample.tensors().items() if x.data_type.bits > 4)
    given, wanted = next(iter(graph.outputs.values())), graph.descriptors[first]
    calls, operand = [], first
    for at in range(length):
        renamed = json.dumps(sample.to_json()["arguments"]).replace(
            f': "{first}"', f': "{operand}"'
        )
        results = [f"{name}.{at}" for name in graph.outputs]
        arguments = json.loads(renamed.replace(f'["{first}"', f'["{operand}"'))
        outputs = results if OPERATORS[sample.name].returns_list else results[0]
        operand = f"operand.{at}"
        calls += [{"name": sample.name, "arguments": arguments, "outputs": outputs}]
        calls += _refitted(results[0], given, wanted, operand)
    return single | {"operators": calls, "outputs": [operand], "extensions": True}


def _can_be_cast(sample: SampleCall) -> bool:
    return all(x.data_type.bits > 4 for x in check_graph(sample.graph()).outputs.values())


def _samples(name: str) -> Iterator[SampleCall]:
    """One for each data type, whose sizes have no common factor, so that views do not merge."""
    for data_type in first_operand(name).data_types:
        draw = Draw(np.random.default_rng(0), sizes=(2, 3, 5, 7), most_elements=256)
        shape = max((draw_descriptor(draw, name).shape for _ in range(8)), key=math.prod)
        calls = (draw_call(draw, name, Descriptor(data_type, shape)) for _ in itertools.count())
        yield next(filter(_can_be_cast, calls))


def _cost(engine: Engine, source: Json) -> Cost:
    def compile_shaders() -> float:
        engine.device.pipelines = Pipelines(engine.device.handle, len(plan.shaders))
        marks = [time.process_time()]
        for kernel in plan.shaders:
            precompile(engine.device, kernel)
            marks.append(time.process_time())
        return float(np.diff(marks).max(initial=0))

    start = time.process_time()
    plan = engine.plan(check_graph(source))
    slowest = engine.submit(compile_shaders).result()
    return Cost(time.process_time() - start, slowest)


def _is_chainable(name: str) -> bool:
    """The others take shapes, or give a size that depends on the data."""
    kind = OPERATORS[name]
    return not kind.is_extension and next(iter(kind.operands)) not in kind.size_operands


def sweep(engine: Engine, names: Iterable[str] = OPERATORS) -> dict[str, tuple[Cost, Cost]]:
    costs = {}
    for name in filter(_is_chainable, names):
        for sample in _samples(name):
            title = f"{next(iter(sample.tensors().values())).data_type} `{name}`"
            costs[title] = short, long = (
                _cost(engine, chain(sample, SHORT)),
                _cost(engine, chain(sample, LONG)),
            )
            print(
                f"{title}: {short.whole:.2f} s, {long.whole:.2f} s, {long.slowest_shader:.2f} s",
                flush=True,
            )
    return costs


def growth_of_chains(engine: Engine) -> str:
    costs = sweep(engine)
    ratios = {title: long.whole / short.whole for title, (short, long) in costs.items()}
    steepest = max(ratios, key=ratios.__getitem__)
    slowest = max(costs, key=lambda title: costs[title][1].whole)
    largest = max(costs, key=lambda title: costs[title][1].slowest_shader)
    return (
        f"Over {len(costs)} pairs of operator and data type, a chain of {LONG} takes "
        f"{statistics.median(ratios.values()):.1f}× as long to compile as one of {SHORT} (median), "
        f"and at most {ratios[steepest]:.1f}× ({steepest}). The slowest chain takes "
        f"{costs[slowest][1].whole:.1f} s ({slowest}), and the slowest shader "
        f"{costs[largest][1].slowest_shader:.1f} s ({largest})."
    )
