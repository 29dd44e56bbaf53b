"""Users' words as labels: kept literal, kept short, and set against each other."""

import re
from itertools import groupby
from unicodedata import bidirectional, east_asian_width

from deltaspeech.language.edits import paired

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FEW_WORDS = 5


def printable(text: str) -> str:
    """Replace the characters that XML or UTF-8 cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", text)


def literal(text: str) -> str:
    """Escape text for matplotlib, which would read $...$ as mathematics."""
    return printable(text).replace("$", r"\$")


def breadth(text: str) -> int:
    """Measure a text in Latin letters, of which an East Asian character takes two."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def shortened(text: str, most: int) -> str:
    """Cut a text to a `breadth`. The middle goes, since names tend to differ at their ends."""
    if breadth(text) <= most:
        return text
    kept = (most - 1) // 2
    while breadth(short := f"{text[:kept]}…{text[len(text) - kept :]}") > most:
        kept -= 1
    return short


def change(old: str, new: str) -> str:
    """Return "old → new". Marks keep that order between right-to-left words."""
    mark = "\u200e" * any(bidirectional(letter) in ("R", "AL") for letter in old + new)
    return f"{mark}{old or '∅'}{mark} → {new or '∅'}"


def contrast(text: str, base: str, name: str) -> str:
    """Return a short text itself, or a long one's changes to `base`, or else `name` if none."""
    if len(base.split()) <= _FEW_WORDS and len(text.split()) <= 2 * _FEW_WORDS:
        return text or "∅"
    runs = groupby(paired(base.split(), text.split()), lambda pair: pair[0] == pair[1])
    sides = [zip(*run) for same, run in runs if not same]
    return ", ".join(change(*(" ".join(filter(None, s)) for s in two)) for two in sides) or name
