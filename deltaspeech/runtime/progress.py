"""Progress reports. The library is silent unless a caller, such as the terminal, listens."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, int, int], None]

log = logging.getLogger("deltaspeech")
_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call ``listener(task, done, total)`` as work advances."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def report(task: str, done: int, total: int) -> None:
    for listener in _listeners:
        listener(task, done, total)


def track[Item](items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    """Yield the items, and report each as done when the next is asked for."""
    report(task, 0, total)
    try:
        for done, item in enumerate(items, 1):
            yield item
            if done < total:
                report(task, done, total)
    finally:
        report(task, total, total)
