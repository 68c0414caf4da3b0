"""This tree against the last release, each as one server with its own importer."""

import os
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import decoders, generation, models, released, scaling
from benchmarks.contenders import Arrays, in_child, on_port, our_server
from benchmarks.race import check_outputs
from benchmarks.rounds import medians, timed
from benchmarks.tables import milliseconds, table
from benchmarks.workloads import Workload, imported

NOW, BEFORE = "this tree", f"release {released.COMMIT}"
TINY_REQUEST, SMOLLM2 = "a tiny request", "SmolLM2"
ROUNDS, SECONDS = 41, 1.5
Ports = Mapping[str, int]
Rows = Iterator[tuple[str, dict[str, float]]]  # titles, with each server's seconds


def _tiny_request(ports: Ports) -> Rows:
    tasks = {name: partial(timed, scaling.tiny_request(port)) for name, port in ports.items()}
    yield TINY_REQUEST, medians(tasks, rounds=1000)


def _language_model(ports: Ports) -> Rows:
    """Time SmolLM2 through each version's own Python library."""
    libraries = {NOW: None, BEFORE: released.import_path()}
    with ExitStack() as stack:
        engines = {
            name: stack.enter_context(in_child(partial(decoders.on_server, port), libraries[name]))
            for name, port in ports.items()
        }
        generation.load_all(engines, models.smollm2())
        for title, times in generation.warm_times(engines, BEFORE, lengths=[32]):
            yield f"{SMOLLM2}, {title}", times


def _workload(workload: Workload, ports: Ports, commands: Mapping[str, list[str]]) -> Rows:
    engines = {name: on_port(port) for name, port in ports.items()}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        model = workload.make(Path(folder))

        def load(name: str) -> Arrays:
            return engines[name].load(imported(model, Path(folder, name), commands[name]))[1]

        got, expected = pool.map(load, (NOW, BEFORE))
    check_outputs(NOW, got, expected, workload.allowed_error)
    yield workload.name, medians({name: x.run for name, x in engines.items()}, ROUNDS, SECONDS)


def speed_ups(workloads: Sequence[Workload], only: Sequence[str] = ()) -> str:
    """Race a tiny request, SmolLM2 and the workloads; or with `only`, those that it names."""
    commands = {NOW: released.OURS, BEFORE: released.command()}
    rows, ratios = [], []
    with ExitStack() as stack:
        ports = {
            name: stack.enter_context(our_server(os.environ, command))[0]
            for name, command in commands.items()
        }
        races = {TINY_REQUEST: _tiny_request(ports), SMOLLM2: _language_model(ports)}
        races |= {workload.name: _workload(workload, ports, commands) for workload in workloads}
        chosen = (race for name, race in races.items() if not only or any(x in name for x in only))
        for title, times in (row for race in chosen for row in race):
            ratios.append(times[BEFORE] / times[NOW])
            rows.append([title, f"**{ratios[-1]:.2f}×**", *map(milliseconds, times.values())])
            print(*rows[-1], sep=" | ", flush=True)
    mean = f"The geometric mean is **{statistics.geometric_mean(ratios or [1]):.2f}×**."
    return f"{table(['Median ms', 'Speed-up', NOW, BEFORE], rows)}\n\n{mean}"
