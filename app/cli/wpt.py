"""`webnn-server wpt`."""

from pathlib import Path
from typing import Annotated

import httpx
import typer
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table

from app.cli.options import AdapterOption, VariantsOption, console, read_settings
from app.conformance.formats import BUILT_IN, find_suites, read_suite
from app.conformance.implementations import InProcess, Remote
from app.conformance.judge import Verdict
from app.conformance.runner import Implementation, run_case
from app.errors import NotFoundError
from app.runtime.engine import Engine

REQUEST_SECONDS = 600


def _summary(results: dict[str, list[Verdict]]) -> int:
    """Print the table, and give the number of failures."""
    table = Table(
        "Suite", Column("Passed", justify="right"), Column("Failed", justify="right"), box=None
    )
    passed = failed = 0
    for name, verdicts in results.items():
        good = sum(verdict.status == "PASS" for verdict in verdicts)
        bad = len(verdicts) - good
        table.add_row(name, str(good), str(bad), style="red" if bad else None)
        passed, failed = passed + good, failed + bad
    console.print(table, f"{passed} passed, {failed} failed", sep="\n")
    return failed


def wpt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Fixture files or folders. Default: the built-in ones."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Test this server, not this process.")] = None,
    text: Annotated[
        str, typer.Option("--filter", help="Run only cases whose suite or name contains this.")
    ] = "",
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
) -> None:
    """Run test suites. Exits with 1 if any case fails or cannot run."""
    suites = [read_suite(path, name) for name, path in find_suites(paths or [BUILT_IN]).items()]
    cases = [(s.name, c) for s in suites for c in s.cases if text in s.name or text in c.name]
    if not cases:
        raise NotFoundError(f"no case matches {text!r}")
    settings = read_settings(adapter=adapter, variants=variants)
    implementation: Implementation
    if url:
        implementation = Remote(httpx.Client(base_url=url, timeout=REQUEST_SECONDS))
    else:
        engine = Engine(settings.adapter, settings.variants)
        console.print(f"Adapter: {engine.device.adapter}", soft_wrap=True)
        implementation = InProcess(engine)
    results: dict[str, list[Verdict]] = {}
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        for suite, case in progress.track(cases, description="Running"):
            verdict = run_case(case, implementation)
            results.setdefault(suite, []).append(verdict)
            if verdict.status != "PASS":
                console.print(f"FAIL {suite}: {case.name}\n     {verdict.message}", soft_wrap=True)
    if _summary(results):
        raise typer.Exit(1)


COMMAND = "wpt", wpt
