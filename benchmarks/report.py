"""Results as the tables and the chart of docs/performance.md."""

import math
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Template

from benchmarks.race import CPU, DIRECT, GPU_SET, HTTP, NCNN, SYSTEM, WEBGPU, Result
from benchmarks.tables import milliseconds, table

DOCS = Path(__file__).parents[1] / "docs"
_COLUMNS = HTTP, DIRECT, GPU_SET, WEBGPU, CPU, SYSTEM


def warm_row(result: Result) -> list[str]:
    times = (milliseconds(result.warm[engine]) for engine in _COLUMNS)
    return [
        result.workload.name,
        f"**{result.speedup(HTTP):.1f}×**",
        f"{result.speedup(DIRECT):.1f}×",
        f"{result.speedup(GPU_SET):.1f}×",
        *times,
    ]


def ncnn_row(result: Result) -> list[str]:
    speedups = (f"{result.speedup(ours, NCNN):.1f}×" for ours in (HTTP, DIRECT, GPU_SET))
    return [result.workload.name, *speedups, milliseconds(result.warm[NCNN])]


def cold_row(result: Result) -> list[str]:
    ours, theirs = result.first_results[HTTP], result.first_results[WEBGPU]
    return [
        result.workload.name,
        f"{ours:.2f}",
        f"{theirs:.2f}",
        f"{ours / theirs:.2f}×",
        *(f"{result.peak_bytes[e] / 1e6:.0f}" for e in (HTTP, WEBGPU, CPU)),
        "none" if result.memory_ratio is None else f"{result.memory_ratio:.2f}×",
    ]


def markdown(peer: str, results: Sequence[Result], notes: Sequence[str]) -> str:
    listed = [result for result in results if result.workload.is_listed] or results
    others = [result for result in results if result not in listed]
    speedups = "Speed-up, HTTP", "Speed-up, in process", "Speed-up, `gpu` set"
    warm = ["Median ms", *speedups, *_COLUMNS]
    cold = ["", "First result, s: ours", f"s: {WEBGPU}", "Ratio"]
    cold += ["Peak MB: ours", f"MB: {WEBGPU}", f"MB: {CPU}", "Intermediates"]
    means = [statistics.geometric_mean(r.speedup(ours) for r in listed) for ours in (HTTP, DIRECT)]
    behind = statistics.geometric_mean(r.speedup(CPU, DIRECT) for r in listed)
    placement = "; ".join(
        f"{r.workload.name}: {', '.join(f'{n} {op}' for op, n in r.peer_nodes_on_cpu.items())}"
        for r in results
        if r.peer_nodes_on_cpu
    )
    convolutional = (result for result in results if result.workload.races_ncnn)
    parts = [
        peer,
        table(warm, map(warm_row, listed)),
        f"The geometric mean of the speed-up is **{means[0]:.1f}×** through HTTP and "
        f"{means[1]:.1f}× "
        f"in process. ONNX Runtime's CPU provider is {behind:.1f}× as fast as we are in process.",
        "Outside the mean, the add, other sizes and quantized weights:",
        table(warm, map(warm_row, others)),
        "Against ncnn:",
        table(["", *speedups, f"{NCNN}, median ms"], map(ncnn_row, convolutional)),
        "Cold start and memory:",
        table(cold, map(cold_row, results)),
        f"Nodes that ONNX Runtime's profile shows off its WebGPU provider: {placement or 'none'}.",
        "\n".join(f"- {note}" for note in notes),
    ]
    return "\n\n".join(parts)


def publish(part: str, text: str) -> None:
    page = DOCS / "performance.md"
    section = re.compile(f"(<!-- {part} -->\n).*(<!-- end of {part} -->)", re.DOTALL)
    page.write_text(section.sub(lambda found: found[1] + text + found[2], page.read_text()))


def draw_chart(results: Sequence[Result]) -> None:
    bars = [(r.workload.name, r.speedup(HTTP)) for r in results if r.workload.is_listed]
    chart = Template(
        Path(__file__).with_name("chart.svg.jinja").read_text(), autoescape=True, trim_blocks=True
    )
    (DOCS / "images").mkdir(exist_ok=True)
    (DOCS / "images" / "speedup.svg").write_text(chart.render(bars=bars, log2=math.log2))
