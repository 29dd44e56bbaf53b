"""The label files of HTK, HTS, TIMIT, Festival and Audacity."""

import re
from collections.abc import Iterable
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from deltaspeech.corpus.headers import MAX_OVERSHOOT, header_of
from deltaspeech.corpus.htk_labels import SCORED_NAME, parse_htk_names, remove_contexts
from deltaspeech.errors import InputError

_SILENCES = "sil sp pau h# ssil epi silb sile !sil <sil> <eps> <p:> # !enter !exit"
_SILENCE = frozenset([*_SILENCES.split(), "sent-start", "sent-end", "<s>", "</s>"])

_TIME = r"\d{1,15}(?:[.,]\d+)?(?:[eE][-+]\d\d?)?"
_TIMED = re.compile(rf"({_TIME})(\s+)({_TIME})(?:\s+(.*))?")
# The same as a spreadsheet saves it: with semicolons or commas, and perhaps with quotes.
_CELLS = re.compile(rf'"?({_TIME})"?([;\t]|,(?=.*,[^\d\s]))"?({_TIME})"?\2"?(.*?)"?')
_ENDED = re.compile(rf"({_TIME})\s+-?\d+(?:\s+([^;]*).*)?")  # an end, a colour and a label
_MARKED = re.compile(r"(\d+\.\d{2,})\s+(?:\d+\s+)?(\D.*)")  # the same without its header
_SCORE = re.compile(r"\s+-?\d+\.\d+(\s.*)?$")
_HTK_SYNTAX = re.compile(r"""[\s"'\\\[]""")  # Labels without these are bare names.
_START_ONLY = re.compile(r"(?:0+|\d+0000)\s+(.*)")  # HTK's times are whole frames.
_HTK_RATE, _TIMIT_RATE = 10_000_000, 16_000  # units of time in a second


class _Row(NamedTuple):
    start: float
    end: float
    label: str


def is_silence(label: str) -> bool:
    return label.lower() in _SILENCE


def join_labels(labels: Iterable[str]) -> str | None:
    """Return `labels` as one text without silences and phone contexts, or None if it is empty."""
    names = [name for name in map(str.strip, labels) if not is_silence(name)]
    if (phones := remove_contexts(names)) != names:
        names = [phone for phone in phones if not is_silence(phone)]
    return " ".join(" ".join(names).split()) or None


def parse_labels(numbered: list[tuple[int, str]], path: Path, recording: Path) -> list[str] | None:
    """Return the labels of a label file in order of time, or None if it holds running text.

    Parameters
    ----------
    numbered
        (line number, line) for the file's non-blank lines.
    path
        The file, for its extension and for error messages.
    recording
        Its audio, whose length tells times from spoken numbers.
    """
    # A line that opens with a backslash gives the frequencies of the Audacity label above it.
    numbered = [(n, _tabbed(line)) for n, line in numbered if not line.startswith("\\\t")]
    lines = list(takewhile("///".__ne__, (line for _, line in numbered)))  # HTK's alternatives
    suffix = path.suffix.lower()
    if (ended := festival_segments(lines)) is not None:
        return [label for _, label in ended]
    timed = [match for line in lines if (match := _TIMED.fullmatch(line))]
    if 2 * len(timed) >= len(lines) > 0 and _are_times(timed, suffix, recording):
        for number, line in numbered[: len(lines)]:
            if not _TIMED.fullmatch(line):
                raise InputError(
                    f"{path}, line {number}: expected a start, an end and a label as on the "
                    f"other lines, got {line[:60]!r}"
                )
        labels = [row.label for row in sorted(map(_row, timed), key=lambda row: row.start)]
        if not all(match[1].isdigit() and match[3].isdigit() for match in timed):
            return labels
        if not _HTK_SYNTAX.search("".join(labels)):
            return labels
        is_htk = all(map(SCORED_NAME.fullmatch, labels)) or (suffix == ".lab" and len(labels) > 1)
        if not is_htk or suffix in (".wrd", ".phn"):
            return [_SCORE.sub("", label) for label in labels]
        lines = [f"0 0 {label}" for label in labels if label]
    elif len(lines) == len(numbered) and not _are_untimed_htk_labels(lines, suffix):
        return None
    try:
        return parse_htk_names(lines)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _are_untimed_htk_labels(lines: list[str], suffix: str) -> bool:
    """Test whether each line is one name, perhaps with a start time or a score."""
    starts = map(_START_ONLY.fullmatch, lines)
    if len(lines) > 1 and all(start and SCORED_NAME.fullmatch(start[1]) for start in starts):
        return True
    if not all(map(SCORED_NAME.fullmatch, lines)):
        return False
    names = list(filter(None, map(SCORED_NAME.fullmatch, lines)))
    if len(lines) == 1:  # "minus -3.5" is a sentence, but no sentence has an escape.
        return "\\" in lines[0] and not names[0]["score"] and suffix == ".lab"
    are_scored = all(name["score"] and "-" in name["score"] for name in names)
    are_states = all(re.search(r"\+.*\[\d+\]$", line) for line in lines)
    return suffix != ".txt" or are_scored or are_states


def festival_segments(lines: list[str]) -> list[tuple[float, str]] | None:
    """Return a Festival file's end times and labels, silences too, or None if it is not one."""
    if "#" in lines:
        ended = [_ENDED.fullmatch(line) for line in lines[lines.index("#") + 1 :]]
        if all(ended):
            return [(float(match[1].replace(",", ".")), match[2] or "") for match in ended if match]
    marked = [(float(match[1]), match[2]) for line in lines if (match := _MARKED.fullmatch(line))]
    rising = all(a[0] < b[0] for a, b in pairwise(marked))
    return marked if rising and len(marked) == len(lines) > 1 else None


def _tabbed(line: str) -> str:
    match = _CELLS.fullmatch(line)
    return "\t".join(match.group(1, 3, 4)) if match and not match[3].isdigit() else line


def _row(match: re.Match[str]) -> _Row:
    start, end = (float(match[n].replace(",", ".")) for n in (1, 3))
    return _Row(start, end, match[4] or "")


def _are_times(lines: list[re.Match[str]], suffix: str, recording: Path) -> bool:
    """Test whether the two numbers that open each line are times, and not spoken numbers."""
    rows = list(map(_row, lines))
    if suffix in (".wrd", ".phn"):
        return True
    if any(row.start > row.end for row in rows):
        return False
    numbers = [match[n] for match in lines for n in (1, 3)]
    tabbed = all("\t" in match[2] for match in lines)
    in_turn = len(rows) > 1 and all(a.end <= b.start for a, b in pairwise(rows))
    start, end, label = rows[0].start, rows[-1].end, rows[0].label
    abutting = in_turn and (start == 0 or any(a.end == b.start for a, b in pairwise(rows)))
    if not all(map(str.isdigit, numbers)):
        if tabbed or abutting or all(re.search(r"\.\d{3}|,\d{4}", number) for number in numbers):
            return True
        header = header_of(recording)
        fits = header is not None and end <= header.seconds + MAX_OVERSHOOT
        return fits and bool(label) and (in_turn or start == 0 or suffix == ".lab")
    if not any(row.label for row in rows) or any(re.match(r"0\d", number) for number in numbers):
        return False
    if end < 1000:
        return tabbed and not any(row.label[:1].isdigit() for row in rows)
    if tabbed or abutting:
        return True
    if not (header := header_of(recording)):
        return in_turn or (start == 0 and (end >= 10_000 or not label[:1].isdigit()))
    # How much of the recording lies before the end, in each unit that it might be in.
    shares = [end / rate / header.seconds for rate in (header.sample_rate, _TIMIT_RATE, _HTK_RATE)]
    if end >= 1e5 and start % 1e4 == end % 1e4 == 0 and (suffix == ".lab" or shares[2] >= 0.5):
        return True  # HTK's times are whole frames.
    if len(rows) > 1:
        starts = [row.start for row in rows]
        return starts == sorted(starts) and any(0.5 <= share <= 1.1 for share in shares)
    # TIMIT's sentences span their recordings, and are written as sentences.
    spans = any(0.8 <= share <= 1.1 for share in shares) or re.match(r"[A-Z].*[.?!]$", label)
    return 1 in shares or (start == 0 and bool(spans))
