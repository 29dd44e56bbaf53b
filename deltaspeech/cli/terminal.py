"""Progress bars and notes on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from deltaspeech.errors import InputError
from deltaspeech.runtime import progress


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: while bars are drawn, sys.stderr prints above them.
        print(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def _bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}

    def draw(task: str, done: int, total: int) -> None:
        if task not in tasks:
            tasks[task] = bars.add_task(task, total=total)
        bars.update(tasks[task], completed=done)
        if done >= total:
            bars.remove_task(tasks.pop(task))

    with bars, progress.listening(draw):
        yield


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's notes, and on a terminal its progress, while the block runs."""
    with ExitStack() as stack:
        notes = _Notes()
        progress.log.addHandler(notes)
        stack.callback(progress.log.removeHandler, notes)
        progress.log.setLevel(logging.INFO)
        if sys.stderr.isatty():
            stack.enter_context(_bars())
        yield


def fail_with(problems: list[str], heading: str) -> None:
    """End a batch that went on past these problems, if there were any."""
    if problems:
        raise InputError(
            "\n  ".join([f"{len(problems)} {heading}:", *problems]) if problems[1:] else problems[0]
        )
