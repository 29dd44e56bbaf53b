"""Reading a user's text file as numbered lines, or as a table of ids."""

from collections.abc import Callable
from pathlib import Path

from deltaspeech.corpus.problems import Faults
from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import read_text


def numbered_lines(path: PathLike) -> list[tuple[int, str]]:
    """Return (number, line) for the lines that are not blank, without the spaces around them."""
    return number_lines(plain_text(path))


def number_lines(text: str) -> list[tuple[int, str]]:
    """Return (number, line) for the non-blank lines of `text`, stripped of surrounding spaces."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in lines if line]


def plain_text(path: PathLike) -> str:
    """Read a UTF-8 file, and refuse the NUL bytes that UTF-16 and binary files are full of."""
    text = read_text(path)
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8")
    return text


def read_table[Value](
    path: Path, faults: Faults, parse: Callable[[str, str], Value]
) -> dict[str, Value | None]:
    """Parse lines of ``id rest``. A faulty line gets None, so that it is reported only once."""
    table: dict[str, Value | None] = {}
    for number, line in numbered_lines(path):
        name, *rest = line.split(None, 1)
        with faults.at(path, number):
            if name in table:
                raise InputError(f"the id {name} is on an earlier line too")
            table[name] = None
            table[name] = parse(name, "".join(rest))
    return table
