"""Showing an import's progress on a terminal. This module must work without the `onnx` package."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def shown_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Draw a bar for each step that is reported, if standard error is a terminal."""
    errors, tasks = Console(stderr=True), {}
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bars:
        errors.show_cursor()  # a process that is killed would leave it hidden

        def report(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step, total=total)
            bars.update(tasks[step], completed=done)

        yield report
