"""Timing several tasks in turns, so that the machine's other load meets them all alike."""

import math
import statistics
import time
from collections.abc import Callable, Mapping


def timed(task: Callable[[], object]) -> float:
    """Run a task, and return its seconds."""
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def medians(
    tasks: Mapping[str, Callable[[], float]], rounds: int, seconds: float = math.inf
) -> dict[str, float]:
    """Return the median of the times that each task reports.

    A task runs at least once, and drops out of the later rounds when it has used `seconds`.
    """
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds):
        for name, task in tasks.items():
            if sum(times[name]) < seconds:
                times[name].append(task())
    return {name: statistics.median(samples) for name, samples in times.items()}
