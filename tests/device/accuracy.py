"""The worst error of each unary function. `python -m tests.device.accuracy` prints the table."""

import os
from functools import cache

import numpy as np

from tests.device.checks import EFFORT
from tests.graphs import call, graph_on
from webnn_server.app.conformance.judge import ulp_distances
from webnn_server.app.engine.engine import Engine
from webnn_server.ops import OPERATORS
from webnn_server.ops.unary import Unary

FUNCTIONS = sorted(name for name, kind in OPERATORS.items() if issubclass(kind, Unary))
# Where functions have a zero, change their method, overflow or leave the normal range.
_LANDMARKS = (0, 2**-126, 2**-13, 2**-25, 2**-30, 0.5**0.5, 1, 2.5, 3, 4, 10, 13.2, 14.4, 15, 20)
_LANDMARKS += (87.33654, 88.72284, 89.41599, 103.97208, 400, 2**22, 2**23, 2**24, 2**126, np.inf)


def with_neighbours(values, reach):
    centres = np.asarray(values, np.float32).view(np.uint32).astype(np.int64)
    near = (centres[:, None] + np.arange(-reach, reach + 1)).clip(0).astype(np.uint32).ravel()
    return np.concatenate([near, near | 0x80000000]).view(np.float32)


def near_quarter_turns():
    """The first 20,000 multiples of pi/2, and the nearest to one of 65,536 floats an exponent."""
    random = np.random.default_rng(0)
    significands = random.integers(2**23, 2**24, 2**16).astype(float)
    candidates = (np.ldexp(significands, exponent) for exponent in range(-14, 105))
    hardest = [x[np.abs(np.sin(2 * x)).argsort()[:8]] for x in candidates]
    nearest_of_all = [16367173 * 2.0**72]
    return np.concatenate([np.arange(1, 20001) * np.pi / 2, *hardest, nearest_of_all])


@cache
def sweep(dtype):
    if dtype == "float16":
        return np.arange(2**16, dtype=np.uint16).view(np.float16)
    random = np.random.default_rng(0)
    count = 2**20 * EFFORT
    evenly = np.arange(count) * (2**32 // count) + random.integers(2**32 // count, size=count)
    return np.concatenate(
        [
            evenly.astype(np.uint32).view(np.float32),
            random.normal(0, 3, count // 8).astype(np.float32),
            with_neighbours(_LANDMARKS, 512),
            with_neighbours(near_quarter_turns(), 1),
        ]
    )


def errors_in_ulp(got, exact):
    """Against float64, so correct rounding is 0.5. An infinity or NaN must be matched."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        limits = np.finfo(got.dtype)
        exponents = np.where(exact == 0, limits.minexp, np.frexp(exact)[1] - 1)
        unit = np.ldexp(1.0, np.maximum(exponents, limits.minexp) - limits.nmant)
        errors = np.abs(got - exact) / unit
    special = ~(np.isfinite(got) & np.isfinite(rounded))
    errors[special] = ulp_distances(got[special], rounded[special])
    return errors


def measure(engine, operator, **arrays):
    """The device's result and the float64 one, for a call whose operands are these arrays."""
    graph, feeds = graph_on(arrays, operator, extensions=True)
    (node,) = graph.nodes
    with np.errstate(all="ignore"):
        exact = node.operator.reference(**node.arguments(lambda name: arrays[name].astype(float)))
    return engine.compute_once(graph, feeds)["y"].array, np.asarray(exact, float)


def worst_error(engine, name, dtype):
    """In ULP, with the argument at which it occurs."""
    x = sweep(dtype)
    errors = errors_in_ulp(*measure(engine, call(name, "y", input="x"), x=x))
    return errors.max(), x[errors.argmax()]


if __name__ == "__main__":
    engine = Engine(os.environ.get("WEBNN_ADAPTER"))
    print(f"{engine.device.adapter}; {sweep('float32').size:,} float32 values\n")
    print("| Function | float32 | float16 |\n|---|---|---|")
    for name in FUNCTIONS:
        figures = (f"{worst_error(engine, name, dtype)[0]:.2f}" for dtype in ("float32", "float16"))
        print(f"| {name} | {' | '.join(figures)} |", flush=True)
