"""Timed text as SubRip or WebVTT subtitles: dividing it into cues and lines, and writing them."""

import html
import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from deltaspeech.runtime.files import PathLike, write_text

_MAX_LINE_WIDTH = 42  # columns; a cue has one or two lines
_MIN_CUE_SECONDS = 0.8
_MAX_CUE_SECONDS = 7.0
_MAX_PAUSE_SECONDS = 1.0  # inside a cue
_MIN_PAUSE_SECONDS = 0.1  # after "No.", for it to be a sentence instead of an abbreviation
_SENTENCE_END = r"[\p{Sentence_Terminal}…།\u037e]\W*$"
_ABBREVIATION = r"\W*\p{Lu}\p{Ll}{0,2}\. "
_CLAUSE_END = r"[[\p{Terminal_Punctuation}\p{Pd}]--[.፡]]\W*$"


class Token(NamedTuple):
    """Text that is never divided, with its punctuation and any space that follows it."""

    text: str
    start: float
    end: float


class Cue(NamedTuple):
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: str | None = None


def build_cues(tokens: Sequence[Token], speaker: str | None = None) -> list[Cue]:
    """Divide one utterance into cues, preferably at sentence ends, clause ends and pauses.

    Parameters
    ----------
    tokens
        The utterance's text, in order of time.
    speaker
        The speaker of every cue.
    """
    offsets = [0, *accumulate(_measure_width(token.text) for token in tokens)]
    break_costs = [0.0, *(_score_break(*pair) for pair in pairwise(tokens)), 0.0]
    # For each prefix of `tokens`: its least cost, and the start index of its last cue.
    best = [(0.0, 0)]
    for stop in range(1, len(tokens) + 1):
        candidates = []
        for start in range(stop - 1, -1, -1):
            duration = tokens[stop - 1].end - tokens[start].start
            width = offsets[stop] - offsets[start]
            if start < stop - 1 and (
                duration > _MAX_CUE_SECONDS
                or tokens[start + 1].start - tokens[start].end > _MAX_PAUSE_SECONDS
                or not _list_line_breaks(offsets, start, stop)
            ):
                break
            # The square favours cues of equal width.
            cost = 2 * (duration < _MIN_CUE_SECONDS) + (width / (2 * _MAX_LINE_WIDTH)) ** 2
            candidates.append((best[start][0] + break_costs[start] + cost, start))
        best.append(min(candidates))
    cues = []
    stop = len(tokens)
    while stop:
        start = best[stop][1]
        lines = _wrap_lines(tokens, offsets, break_costs, start, stop)
        cues.append(Cue(tokens[start].start, tokens[stop - 1].end, lines, speaker))
        stop = start
    return cues[::-1]


def _measure_width(text: str) -> int:
    """Count columns: two for a wide character, and none for a combining mark."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def _score_break(before: Token, after: Token) -> float:
    """Return the cost of a break between two tokens. It is negative at the end of a sentence."""
    import regex

    pause = after.start - before.end
    is_abbreviation = pause < _MIN_PAUSE_SECONDS and regex.fullmatch(_ABBREVIATION, before.text)
    is_continued = is_abbreviation or after.text[0].islower()
    if regex.search(_SENTENCE_END, before.text) and not is_continued:
        return -1.0
    pause_fraction = min(pause / _MAX_PAUSE_SECONDS, 1.0)
    if regex.search(_CLAUSE_END, before.text, regex.VERSION1):
        return 1.0 - pause_fraction
    return (2.0 if before.text.endswith(" ") else 2.5) - 2 * pause_fraction


def _list_line_breaks(offsets: Sequence[int], start: int, stop: int) -> range:
    """Return the indices at which tokens `start` to `stop` divide into two lines that fit."""
    first = bisect_left(offsets, offsets[stop] - _MAX_LINE_WIDTH, start + 1)
    return range(first, bisect_right(offsets, offsets[start] + _MAX_LINE_WIDTH, start, stop))


def _wrap_lines(
    tokens: Sequence[Token],
    offsets: Sequence[int],
    break_costs: Sequence[float],
    start: int,
    stop: int,
) -> tuple[str, ...]:
    """Return tokens `start` to `stop` as one line, or as two of similar width."""
    bounds = [start, stop]
    if offsets[stop] - offsets[start] > _MAX_LINE_WIDTH and stop > start + 1:
        middle = (offsets[start] + offsets[stop]) / 2
        costs = {
            index: break_costs[index] + 4 * abs(offsets[index] - middle) / _MAX_LINE_WIDTH
            for index in _list_line_breaks(offsets, start, stop)
        }
        bounds.insert(1, min(costs, key=costs.__getitem__))
    lines = (tokens[first:last] for first, last in pairwise(bounds))
    return tuple("".join(token.text for token in line).strip() for line in lines)


def write_subtitles(path: PathLike, cues: Sequence[Cue], format: str, duration: float) -> None:
    """Write the cues of one recording, and prolong those that are too brief to read.

    Parameters
    ----------
    path
        The output file.
    cues
        In any order. WebVTT names their speakers if there are several.
    format
        ``srt`` or ``vtt``.
    duration
        Of the recording, in seconds. No cue is prolonged beyond it, or into the next cue.
    """
    import pysubs2

    cues = sorted(cues, key=lambda cue: cue.start)
    limits = [*(cue.start for cue in cues[1:]), math.floor(1000 * duration) / 1000]
    has_several_speakers = len({cue.speaker for cue in cues}) > 1
    subtitles = pysubs2.SSAFile()
    for cue, limit in zip(cues, limits):
        text = "\n".join(cue.lines)
        if format == "vtt":
            text = html.escape(text, quote=False)
            if has_several_speakers and cue.speaker:
                text = f"<v {html.escape(' '.join(cue.speaker.split()), quote=False)}>{text}"
        end = max(cue.end, min(cue.start + _MIN_CUE_SECONDS, limit))
        event = pysubs2.SSAEvent(round(1000 * cue.start), round(1000 * end))
        # pysubs2 has no escape for its own codes, such as \N, so a word joiner interrupts them.
        event.plaintext = re.sub(r"\\(?=[hnNp])", "\\\\\u2060", text)
        subtitles.append(event)
    write_text(path, subtitles.to_string(format, keep_ssa_tags=True))
