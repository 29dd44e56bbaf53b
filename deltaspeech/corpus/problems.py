"""Reporting many faults of the input in one message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.progress import log

_SHOWN = 20


def listing(heading: str, problems: Sequence[str]) -> str:
    """Format one problem as it is, or several under a heading, with the first twenty in full."""
    if len(problems) == 1:
        return problems[0]
    more = [f"and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
    return "\n  ".join([f"{heading}: {len(problems)} problems", *problems[:_SHOWN], *more])


def some(names: Sequence[str], shown: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


class Faults(list[str]):
    """Collects what is wrong with some files, so that the user can mend it all in one go."""

    @contextmanager
    def at(self, path: PathLike, line: int) -> Iterator[None]:
        """Note an `InputError` of the block with its file and line, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.append(f"{path}, line {line}: {error}")

    def check(self, heading: PathLike) -> None:
        if self:
            raise InputError(listing(str(heading), self))


def warn_of_unused(place: PathLike, names: list[str]) -> None:
    if names:
        log.warning(f"{place}: {len(names)} ids have no recording and are left out: {some(names)}")
