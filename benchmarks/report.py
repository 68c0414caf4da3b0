"""Results as the tables and the chart of docs/performance.md."""

import math
import re
import statistics
import textwrap
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Template

from benchmarks.race import CPU, DIRECT, GPU_SET, HTTP, NCNN, SYSTEM, WEBGPU, Result
from benchmarks.tables import milliseconds, table

DOCS = Path(__file__).parents[1] / "docs"
_COLUMNS = HTTP, DIRECT, GPU_SET, SYSTEM, WEBGPU, CPU


def warm_row(result: Result) -> list[str]:
    times = (milliseconds(result.warm[engine]) for engine in _COLUMNS)
    return [result.workload.name, f"**{result.speedup(HTTP):.1f}×**", *times]


def ncnn_row(result: Result) -> list[str]:
    speedup = f"**{result.speedup(HTTP, NCNN):.1f}×**"
    return [result.workload.name, speedup, milliseconds(result.warm[NCNN])]


def cold_row(result: Result) -> list[str]:
    seconds = (f"{result.first_results[engine]:.2f}" for engine in (HTTP, WEBGPU))
    megabytes = (f"{result.peak_bytes[engine] / 1e6:.0f}" for engine in (HTTP, WEBGPU, CPU))
    return [result.workload.name, *seconds, *megabytes]


def _nodes_on_cpu(results: Sequence[Result]) -> str:
    counts = (
        f"{result.peer_nodes_on_cpu.total()} in {result.workload.name}"
        for result in results
        if result.peer_nodes_on_cpu
    )
    return f"{WEBGPU} runs these numbers of nodes on the CPU: {'; '.join(counts) or 'none'}."


def markdown(versions: str, results: Sequence[Result], notes: Sequence[str]) -> str:
    listed = [result for result in results if result.workload.is_listed] or results
    others = [result for result in results if result not in listed]
    warm = ["Median ms", "Speed-up", *_COLUMNS]
    cold = ["Workload", "Ours, s", f"{WEBGPU}, s", "Ours, MB", f"{WEBGPU}, MB", f"{CPU}, MB"]
    means = [statistics.geometric_mean(r.speedup(ours) for r in listed) for ours in (HTTP, DIRECT)]
    behind = statistics.geometric_mean(r.speedup(CPU, DIRECT) for r in listed)
    convolutional = (result for result in results if result.workload.races_ncnn)
    memory_ratio = max(result.memory_ratio or 1 for result in results)
    buffers = f"Our intermediate buffers take at most {memory_ratio:.2f}× the bytes alive at once."
    parts = [
        versions,
        table(warm, map(warm_row, listed)),
        f"The geometric mean of the speed-up is **{means[0]:.1f}×** through HTTP and "
        f"{means[1]:.1f}× in process. {CPU} is {behind:.1f}× as fast as we are in process. "
        "These further workloads are outside the mean:",
        table(warm, map(warm_row, others)),
        "The convolutional networks also run on ncnn, another Vulkan engine:",
        table(["Median ms", f"Speed-up over {NCNN}", NCNN], map(ncnn_row, convolutional)),
        "This is the time from the model file to the first result, and the process's peak memory:",
        table(cold, map(cold_row, results)),
        "\n".join(f"- {note}" for note in (buffers, _nodes_on_cpu(results), *notes)),
    ]
    return "\n\n".join(parts)


def _wrapped(line: str) -> str:
    if line.startswith("|"):
        return line
    indent = "  " if line.startswith("- ") else ""
    return textwrap.fill(line, 120, subsequent_indent=indent, break_on_hyphens=False)


def publish(part: str, text: str) -> None:
    """Put the text between the page's two markers for that part, with its prose wrapped."""
    text = "\n".join(map(_wrapped, text.split("\n")))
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
