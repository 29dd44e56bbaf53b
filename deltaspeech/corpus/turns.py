"""Speaker labels and timestamps in running text, such as ``[00:01.2] ANN: hello``."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from deltaspeech.corpus.headers import MAX_OVERSHOOT, header_of

CLOCK_TIME = r"(?:\d{1,4}:)?\d{1,3}:\d\d(?:[.,]\d{1,6})?"

_SECONDS = r"\d+\.\d+ ?s?"
_BRACKETED_TIME = (
    rf"[\[(<{{#]\s*{CLOCK_TIME}(?:-\d|\s*[-–>]+\s*{CLOCK_TIME})?\s*[\])>}}#]"
    rf"|\[\s*{_SECONDS}(?:\s*[-–>,]+\s*{_SECONDS})?\s*\]|<\|?{_SECONDS}\|?>"
)
_INLINE_TIMESTAMP = re.compile(rf"{_BRACKETED_TIME}|\b\d\d:\d\d(?::\d\d)?\.\d{{3}}\b")
_NAME = r"[^\W\d_][^\s:：,;!?\"\[\]()]*(?: [^\s:：,;!?\"\[\]()]+){0,2}"
_LEADING_TIME = re.compile(rf"({CLOCK_TIME})(?:\s*[-–]\s*{CLOCK_TIME})?(?:\s+[-–|])?(?:\s+|$)")
_TURN_HEADER = re.compile(rf"({_NAME})\s+(?:[-–|]\s+)?[\[(]?({CLOCK_TIME})[\])]?:?")
_SPEAKER_CODE = r"(?i:(?:speaker|spkr?)[ _-]?(?:\d+|[a-z]\b))|(?:S|SP)_?\d+"
_LABEL = re.compile(
    rf"\[(?P<bracketed>{_NAME})\]\s*:\s*"
    rf"|\*?(?P<name>{_NAME})\s*(?:\([^()]*\)\s*)?:(?:\s+|$)"
    r"|(?P<fullwidth>[^\W\d_]\w{0,4})：\s*"
    rf"|(?P<column>{_NAME})\t\s*"
    rf"|[\[(<]?(?P<code>{_SPEAKER_CODE})[\])>]?(?:\s+|$)"
)
_HEADING = re.compile(r"(?i)(?:chapter|part|book|section|act|scene|step|note|warning)\b")
_TURN_MARKER = re.compile(rf"^(?:>>+\s*|[-–—]\s+(?={_NAME}:\s))")


class Turn(NamedTuple):
    """A line of text, and the speaker whose label opened it, if there was one."""

    speaker: str | None
    text: str


def parse_clock_time(text: str) -> float:
    """Return the seconds of ``[[hours:]minutes:]seconds``, with a decimal point or comma."""
    fields = reversed(text.replace(",", ".").split(":"))
    return sum(float(field) * 60**index for index, field in enumerate(fields))


def remove_timestamps(lines: Sequence[str], recording: Path) -> list[str]:
    """Remove the timestamps from a transcript, and rewrite ``Ann 0:03`` headers as ``Ann:``.

    Parameters
    ----------
    lines
        The transcript's lines.
    recording
        Its audio. A time without brackets, such as ``10:30``, may be spoken: it is a timestamp
        only at the start of a line or in a header, and only if the recording is that long.
    """
    if not re.search(r"\d[:.]\d", "\n".join(lines)):
        return list(lines)
    leading = [_LEADING_TIME.match(line) for line in lines]
    headers = [_TURN_HEADER.fullmatch(line) if ":" in line else None for line in lines]
    times = [match[1] for match in leading if match] + [match[2] for match in headers if match]
    are_timestamps = bool(times) and _are_timestamps(times, len(lines), recording)
    cleaned_lines = []
    for line, leading_time, header in zip(lines, leading, headers):
        if are_timestamps and leading_time:
            line = line[leading_time.end() :]
        elif are_timestamps and header and len(lines) > 1:
            line = f"[{header[1]}]:"
        cleaned_lines.append(_INLINE_TIMESTAMP.sub(" ", line).strip())
    return list(filter(None, cleaned_lines))


def _are_timestamps(times: list[str], line_count: int, recording: Path) -> bool:
    seconds = list(map(parse_clock_time, times))
    starts_at_zero = re.match(r"0+:", times[0]) is not None
    if starts_at_zero and (len(times) > 1 or times[0].count(":") > 1):
        return True
    header = header_of(recording)
    if header and max(seconds) > header.seconds + MAX_OVERSHOOT:
        return False
    return starts_at_zero or (len(times) > 1 and 10 * len(times) >= line_count)


def split_turns(lines: Sequence[str], recording: Path) -> list[Turn]:
    """Separate each line's speaker label from its text.

    ``ANN:``, ``[Ann]:`` and ``Speaker 1`` are labels wherever they open a line. ``Ann:`` could be
    the start of a sentence, so it is a label only if the file is laid out as a dialogue.

    Parameters
    ----------
    lines
        All lines of one transcript, without timestamps.
    recording
        Its audio. The name of that file's directory is a label too.
    """
    lines = [_TURN_MARKER.sub("", line) if line[:1] in ">-–—" else line for line in lines]
    matches = list(map(_match_label, lines))
    labels = [match for match in matches if match]
    if not labels:
        return [Turn(None, line) for line in lines]
    counts = Counter(map(_get_label_name, labels))
    is_dialogue = len(labels) > 1 and matches[0] is not None
    speakers = set()
    for match in labels:
        name = _get_label_name(match)
        if match["code"] and match[0][0].isalpha() and match.string[match.end() :]:
            if is_dialogue:  # On its own, "Speaker 1 is off" or "S3 is full" is a sentence.
                speakers.add(name)
        elif _is_speaker_code(match) or _names_directory(match, recording):
            speakers.add(name)
        elif all(not word.islower() for word in name.split()):
            if is_dialogue or counts[name] > 2:
                speakers.add(name)
        elif is_dialogue and len(labels) == len(lines) and _can_be_name(match, counts[name]):
            speakers.add(name)
    return [
        Turn(_get_label_name(match), line[match.end() :])
        if match and _get_label_name(match) in speakers
        else Turn(None, line)
        for line, match in zip(lines, matches)
    ]


def _match_label(line: str) -> re.Match[str] | None:
    # Most lines have no separator, and the test for one is far quicker than the expression.
    can_have_label = ":" in line or "：" in line or "\t" in line or line[:1] in "Ss[(<"
    return _LABEL.match(line) if can_have_label and not _HEADING.match(line) else None


def _get_label_name(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]


def _names_directory(match: re.Match[str], recording: Path) -> bool:
    name = match["name"] or ""
    return len(name) > 1 and name.casefold() == recording.parent.name.casefold()


def _can_be_name(match: re.Match[str], count: int) -> bool:
    """Test a label with a lower-case word: one word, or a display name that occurs repeatedly."""
    name = match["name"]
    if not name or not match.string[match.end() :]:
        return False
    return " " not in name or (count > 1 and name.islower())


def _is_speaker_code(match: re.Match[str]) -> bool:
    """Test whether a label is a speaker's, whatever the other lines hold."""
    name = _get_label_name(match)
    text = match.string[match.end() :]
    if match["bracketed"] or re.fullmatch(_SPEAKER_CODE, name):
        return True
    if len(name) == 1 and all(len(word) < 3 and not word.isdigit() for word in text.split()):
        return False  # SAMPA marks a long vowel with a colon.
    if text.isupper() and (" " in name or match["column"]):
        return False
    return name.isupper() and (name.isascii() or not match["fullwidth"])
