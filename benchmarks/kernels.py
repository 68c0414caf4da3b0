"""Models with random weights, and each kernel's share of the device's measured peak.

`python -m benchmarks.kernels` prints it. It needs no download, no peer and only the extra `onnx`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import onnx
import typer

from benchmarks import peaks, resnet, synthetic
from benchmarks.contenders import Arrays, as_tensors
from benchmarks.random_transformers import LLAMA_1B, SMOLLM2_135M, Llama, encoder
from benchmarks.rounds import medians, timed
from benchmarks.tables import milliseconds, table
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import Model
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.model import convert_model
from webnn_server.app.settings import Settings

ROUNDS, SECONDS = 21, 1.5
TOKENS = 128
LEAST_LISTED = 0.03  # of a call's time on the device
Calls = dict[str, Arrays]  # inputs, by their titles


def _decoder(dimensions: Llama) -> tuple[onnx.ModelProto, Calls]:
    return dimensions.model(), {
        f"a token after {TOKENS}": dimensions.feeds(1, TOKENS),
        f"a prompt of {TOKENS}": dimensions.feeds(TOKENS, 0),
    }


def _network(build: Callable[..., None], size: int, title: str) -> tuple[onnx.ModelProto, Calls]:
    build(network := synthetic.Network(), size)
    return network.model(), {title: network.feeds}


def _resnet18() -> tuple[onnx.ModelProto, Calls]:
    picture = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return resnet.resnet18_model(resnet.random_weights()), {"224²": {"pixel_values": picture}}


MODELS: dict[str, Callable[[], tuple[onnx.ModelProto, Calls]]] = {
    "135M decoder": partial(_decoder, SMOLLM2_135M),
    "1B decoder": partial(_decoder, LLAMA_1B),
    "MiniLM-style": partial(_network, encoder, TOKENS, f"{TOKENS} tokens"),
    "ResNet-18": _resnet18,
    "MobileNetV2-style": partial(_network, synthetic.mobilenet, 224, "224²"),
}


@dataclass
class Total:
    """What some dispatches took, and what they had to do."""

    dispatches: int = 0
    seconds: float = 0
    operations: int = 0
    bytes: int = 0

    def cells(self, best: peaks.Peaks) -> list[str]:
        shares = self.operations / best.operations, self.bytes / best.bytes
        percentages = (f"{share / (self.seconds or 1):.0%}" for share in shares)
        return [str(self.dispatches), milliseconds(self.seconds), *percentages]


def _bytes_moved(plan: Plan) -> list[int]:
    """Estimate the least that each step reads and writes.

    An intermediate counts where it is written and where it is last read. Any other buffer counts
    whole, unless the step's work is too little for that, as when it gathers a row from a table.
    """
    moved: Counter[int] = Counter()
    for lifetime in plan.lifetimes:
        for at in lifetime.first, lifetime.last:
            moved[at] += plan.evaluate(lifetime.size)
    for at, step in enumerate(plan.steps):
        lasting = (n for n in step.buffers if plan.buffers[n].role != "intermediate")
        moved[at] += min(sum(plan.sizes[n] for n in lasting), plan.evaluate(step.work) // 2)
    return [moved[at] for at in range(len(plan.steps))]


def _totals(profile: Call) -> dict[str, Total]:
    """Add up a profiled call by kernel, and under "all". The slowest come first."""
    totals = {"all": Total()}
    for plan, times in profile.parts:
        for step, time, moved in zip(plan.steps, times, _bytes_moved(plan), strict=True):
            for total in totals["all"], totals.setdefault(f"`{step.kernel.name}`", Total()):
                total.dispatches += 1
                total.seconds += time / 1000
                total.operations += 2 * plan.evaluate(step.multiplications)
                total.bytes += moved
    return dict(sorted(totals.items(), key=lambda item: -item[1].seconds))


def _rows(
    engine: Engine, model: Model, title: str, feeds: Arrays, best: peaks.Peaks
) -> Iterator[list[str]]:
    tensors, result = as_tensors(feeds), next(iter(model.graph.outputs))

    def call(**fields: object) -> Call:
        return engine.start(Call.from_feeds(model, tensors, **fields)).result()

    if not np.isfinite(call(fetched=[result]).results[result].array).all():
        raise RuntimeError(f"{title} is not finite; `webnn-server wpt` checks this driver")
    compute = partial(timed, partial(call, fetched=[result]))
    heads = [title, milliseconds(medians({title: compute}, ROUNDS, SECONDS)[title])]
    if not engine.device.has_timestamps:
        yield [*heads, "no timestamps", "", "", "", ""]
        return
    totals = _totals(call(is_profiled=True))
    for name, total in totals.items():
        if total.seconds >= LEAST_LISTED * totals["all"].seconds:
            yield [*(heads if name == "all" else ["", ""]), name, *total.cells(best)]


def shares_of_peak(engine: Engine, only: str = "", *, by_kernel: bool = True) -> str:
    """Return a table of each call's totals and, with `by_kernel`, of its slowest kernels."""
    best = engine.submit(lambda: peaks.measure(engine.device.handle)).result()
    rows: list[list[str]] = []
    for name in (name for name in MODELS if only in name):
        source, calls = MODELS[name]()
        with engine.holding(convert_model(source, Choices(), {})) as model:
            for title, feeds in calls.items():
                rows += _rows(engine, model, f"{name}, {title}", feeds, best)
                typer.echo(f"Measured {name}, {title}", err=True)
    heads = ["Model", "Call, ms", "Kernel", "Dispatches", "Device, ms"]
    heads += ["Of peak arithmetic", "Of peak memory"]
    if not by_kernel:
        heads, *rows = ([*row[:2], *row[3:]] for row in (heads, *rows) if row[0])
    return (
        f"With the `{engine.target.variants}` set, the peaks are "
        f"{best.operations / 1e9:,.0f} GFLOP/s and {best.bytes / 1e9:,.1f} GB/s.\n\n"
        f"{table(heads, rows)}"
    )


def main(
    only: Annotated[str, typer.Option(help=f"Part of a name: {', '.join(MODELS)}.")] = "",
) -> None:
    """Measure on the adapter and kernels that the server's WEBNN_ variables choose."""
    settings = Settings()
    engine = Engine(settings.adapter, settings.variants, tuning=settings.tuning)
    print(f"{engine.device.adapter}.\n\n{shares_of_peak(engine, only)}")
    engine.close()


if __name__ == "__main__":
    typer.run(main)
