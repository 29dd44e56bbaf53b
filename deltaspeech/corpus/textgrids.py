"""Parsing Praat TextGrids."""

import codecs
import re
from pathlib import Path

from deltaspeech.corpus.lines import plain_text
from deltaspeech.corpus.tiers import Interval, Tier, create_tier
from deltaspeech.corpus.utterance import check_stretch
from deltaspeech.errors import InputError
from deltaspeech.runtime.inputs import note_inputs, reading

# The long and the short form hold the same free-standing strings and numbers. The rest is comment.
_VALUE = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])(-?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)|!.*')


def read_textgrid(path: Path) -> tuple[list[Tier], float]:
    """Return the interval tiers of the TextGrid at `path`, and its end in seconds.

    The declared counts are followed, so a file that is cut short is refused; praatio would return
    its first part.
    """
    matches = _VALUE.finditer(_text(path))
    values = (match[match.lastindex] for match in matches if match.lastindex)
    tiers = []
    try:
        if not next(values).startswith("ooTextFile") or next(values) != "TextGrid":
            raise ValueError
        _, end = float(next(values)), float(next(values))
        for _ in range(int(next(values, "0"))):
            kind, name, _, _, count = [next(values) for _ in range(5)]
            width = {"IntervalTier": 3, "TextTier": 2}[kind]
            rows = [[next(values) for _ in range(width)] for _ in range(int(count))]
            if kind == "IntervalTier":
                tiers.append(create_tier(_tidy(name), [_interval(*row) for row in rows]))
        if next(values, None) is not None:
            raise ValueError
    except InputError as error:
        raise InputError(f"{path}: an interval is faulty: {error}") from None
    except StopIteration, ValueError, KeyError:
        raise InputError(
            f"{path}: is cut short, or is not a TextGrid; in Praat, use Save as text file"
        ) from None
    return tiers, end


def _interval(start: str, end: str, label: str) -> Interval:
    interval = max(float(start), 0.0), float(end), _tidy(label)
    if interval[2]:
        check_stretch(*interval[:2])
    return interval


def _tidy(string: str) -> str:
    return " ".join(string.replace('""', '"').split())


def _text(path: Path) -> str:
    """Praat saves a grid as UTF-16, with a byte-order mark, unless all of it is ASCII."""
    with reading(path, "a TextGrid"):
        data = path.read_bytes()
    if data.startswith(b"ooBinaryFile"):
        raise InputError(f"{path}: is a binary TextGrid; in Praat, use Save as text file")
    if not data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        return plain_text(path)
    note_inputs([path])
    try:
        return data.decode("utf-16")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is cut short, or is damaged UTF-16") from None
