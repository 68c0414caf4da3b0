"""Compares running servers on the same models, such as one for each driver.

`python -m benchmarks.drivers "Mesa 22.3=8000" "The image=8001"` takes a title and a port for each
server on this machine, and rewrites the table in docs/performance.md. The first is the yardstick.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial

import webnn_server
from benchmarks import decoders, generation, models, report
from benchmarks.contenders import in_child
from benchmarks.rounds import medians, timed
from benchmarks.tables import milliseconds, table

ROUNDS = 21
NETWORKS: dict[str, Callable[[], models.Model]] = {
    "MiniLM 1×128": models.minilm,
    "ResNet-18": models.resnet18,
}


def _networks(ports: Mapping[str, int]) -> Iterator[tuple[str, dict[str, float]]]:
    for title, make in NETWORKS.items():
        model, tasks = make(), {}
        for name, port in ports.items():
            graph = webnn_server.create_context(f"http://127.0.0.1:{port}").load(model.path)
            tasks[name] = partial(timed, partial(graph.compute, model.inputs))
            tasks[name]()  # the first call compiles
        yield title, medians(tasks, ROUNDS)


def _language_model(ports: Mapping[str, int]) -> Iterator[tuple[str, dict[str, float]]]:
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(in_child(partial(decoders.on_server, port)))
            for name, port in ports.items()
        }
        generation.load_all(servers, models.smollm2())
        for title, times in generation.warm_times(servers, next(iter(ports)), lengths=[32]):
            yield f"SmolLM2, {title}", times


def _row(title: str, times: Mapping[str, float]) -> list[str]:
    first, *others = times.values()
    return [title, milliseconds(first), *(f"{milliseconds(x)} ({x / first:.1f}×)" for x in others)]


def compare_servers(ports: Mapping[str, int]) -> str:
    rows = [_row(*each) for part in (_networks, _language_model) for each in part(ports)]
    return table(["Median ms", *ports], rows)


if __name__ == "__main__":
    named = (argument.rpartition("=") for argument in sys.argv[1:])
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print(text := compare_servers({title: int(port) for title, _, port in named}))
    report.publish("drivers", f"{text}\n")
