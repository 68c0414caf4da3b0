"""`webnn-server wpt`."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table

from webnn_server.app.cli.options import AdapterOption, VariantsOption, connect, console
from webnn_server.app.conformance.browser import list_pages, run_pages
from webnn_server.app.conformance.cases import Case, Suite
from webnn_server.app.conformance.formats import BUILT_IN, read_suites
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.conformance.reports import (
    RunResult,
    SuiteResult,
    check_destination,
    printable,
    write_report,
)
from webnn_server.app.conformance.runner import Implementation, run_case
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import InvalidError, NotFoundError, shown
from webnn_server.app.settings import read_settings

T = TypeVar("T")


def _with_progress(items: Iterable[T], total: int) -> Iterator[T]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        yield from progress.track(items, total, description="Running")


def _record(suite: SuiteResult, verdict: Verdict) -> None:
    suite.verdicts.append(verdict)
    if verdict.status != "PASS":
        heading = printable(f"{verdict.status} {suite.name}: {verdict.name}")
        console.print(f"{heading}\n     {printable(verdict.message or '')}", soft_wrap=True)


def _result_of(name: str, error: str | None = None) -> SuiteResult:
    return SuiteResult(name, f"/webnn/{name}.https.any.html", error=error)


def _read(paths: list[Path], names: list[str]) -> list[Suite]:
    suites = [suite for suite in read_suites(paths) if suite.name in names or not names]
    if unknown := sorted(set(names) - {suite.name for suite in suites}):
        raise NotFoundError(f"no suite is named {shown(unknown[0])}")
    return suites


def _select(suites: list[Suite], text: str) -> list[tuple[str, Case]]:
    cases = [(suite.name, case) for suite in suites for case in suite.matching(text)]
    if not cases and not any(suite.error for suite in suites):
        raise NotFoundError(f"no case matches {shown(text)}" if text else "the files have no cases")
    return cases


def _run_cases(
    cases: list[tuple[str, Case]], implementation: Implementation, target: str
) -> RunResult:
    run = RunResult(target)
    for name, case in _with_progress(cases, len(cases)):
        if not run.suites or run.suites[-1].name != name:
            run.suites.append(_result_of(name))
        suite, started = run.suites[-1], time.perf_counter()
        _record(suite, run_case(case, implementation))
        suite.seconds += time.perf_counter() - started
    return run


def _run_in_browser(checkout: Path, url: str | None, text: str, env: dict[str, str]) -> RunResult:
    total = len(list_pages(checkout, text))
    run, started = RunResult("Chromium, through the polyfill"), time.perf_counter()
    for page, verdicts in _with_progress(run_pages(checkout, url, text, env=env), total):
        ended = time.perf_counter()
        run.suites.append(SuiteResult(page, f"/webnn/{page}", seconds=ended - started))
        started = ended
        for verdict in verdicts:
            _record(run.suites[-1], verdict)
    return run


def _print_summary(run: RunResult) -> None:
    headings = {"PASS": "Passed", "FAIL": "Failed"}
    headings |= {"NOTRUN": "Not run"} if run.count("NOTRUN") else {}
    numbers = (Column(name, justify="right") for name in (*headings.values(), "Tolerance used"))
    table = Table("Suite", *numbers, box=None)
    for suite in run.suites:
        counts = [str(suite.count(status)) for status in headings]
        used = "" if suite.tolerance_used is None else f"{suite.tolerance_used:.0%}"
        table.add_row(
            printable(suite.name),
            *(["broken"] if suite.error else [*counts, used]),
            style="red" if suite.error or suite.count("FAIL") else None,
        )
    totals = [f"{run.count(status)} {heading.lower()}" for status, heading in headings.items()]
    totals += [f"{run.broken} broken file{'s' * (run.broken > 1)}"] if run.broken else []
    console.print(table, ", ".join(totals), sep="\n")


def wpt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Fixture files or folders. Default: the built-in ones."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Test this server, not this process.")] = None,
    token: Annotated[
        str | None, typer.Option(envvar="WEBNN_TOKEN", help="The token of the server at --url.")
    ] = None,
    text: Annotated[
        str, typer.Option("--filter", help="Run only cases whose suite or name contains this.")
    ] = "",
    names: Annotated[
        list[str] | None,
        typer.Option("--suite", help="Run only the suite of exactly this name. Repeatable."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(help="Write the results here: JUnit if it ends in .xml, else wptreport JSON."),
    ] = None,
    browser: Annotated[
        Path | None,
        typer.Option(
            metavar="WPT_CHECKOUT",
            help="Run this checkout's WebNN pages in Chromium, through the polyfill.",
        ),
    ] = None,
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
) -> None:
    """Run test suites. Exits with 1 on a failed or interrupted case, a broken file, or no case."""
    settings = read_settings(adapter=adapter, variants=variants)
    if report:
        check_destination(report)
    if browser and (paths or names):
        raise InvalidError("--browser runs the pages of a checkout, so it takes no PATH or --suite")
    suites = [] if browser else _read(paths or [BUILT_IN], names or [])
    if browser:
        if token:
            os.environ["WEBNN_TOKEN"] = token
        flags = {"WEBNN_ADAPTER": adapter, "WEBNN_VARIANTS": variants}
        run = _run_in_browser(browser, url, text, {k: v for k, v in flags.items() if v})
    elif url:
        remote = connect(url, token, "--url")
        remote.check_access()
        run = _run_cases(_select(suites, text), remote, url)
    else:
        cases = _select(suites, text)
        engine = Engine(settings.adapter, settings.variants, tuning=settings.tuning)
        console.print(f"Adapter: {engine.device.adapter}", soft_wrap=True)
        run = _run_cases(cases, InProcess(engine), str(engine.device.adapter))
    for suite in suites:
        if suite.error:
            run.suites.append(_result_of(suite.name, suite.error))
            print(f"webnn-server: {printable(suite.error)}", file=sys.stderr)
    _print_summary(run)
    if report:
        write_report(run, report)
    if not run.is_success:
        raise typer.Exit(1)


COMMAND = "wpt", wpt
