"""SRT and WebVTT subtitles as timed transcripts: a segment for each cue."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from deltaspeech.corpus.headers import header_of
from deltaspeech.corpus.segments import Segment
from deltaspeech.corpus.turns import CLOCK_TIME, split_turns
from deltaspeech.errors import InputError

SUBTITLE_SUFFIXES = (".srt", ".vtt")

# The timing line of SRT and WebVTT, and the forms of it in SBV files and in Whisper's log.
_TIMING = re.compile(
    rf"\[?({CLOCK_TIME})\s*(?:[-–—]+ ?>|→|(?<=\.\d{{3}}),|(?<=[.,]\d{{3}}) [-–])\s*({CLOCK_TIME})"
    r"(?![\d:])\]?(?:\s+(?:align|line|position|size|vertical|region|[XY][12]):\S+)*\s*(.*)"
)
_MALFORMED_TIMING = re.compile(r"\d.*-->|.*-->\s*\d+:|\d+:\d+:\d+[.,]\d+")
_METADATA_BLOCK = re.compile(r"NOTE(?:\s|$)|(?:STYLE|REGION)$|WEBVTT")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_UNSPOKEN_MARKUP = re.compile(rf"<{CLOCK_TIME}>|<rt\b[^>]*>.*?(?:</rt>|(?=</ruby>))")
_SOUND_DESCRIPTION = re.compile(r"^\([^()]*\)|\([A-Z\s]+\)|[♪♫]|>>+")
_DIALOGUE_DASH = re.compile(r"^[-–—]+\s*(?=[^\d\s])")
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
_MAX_HEADER_LINES = 10
_MAX_GAP_SECONDS = 0.1  # between cues that are shown without a break


@dataclass(frozen=True)
class _Cue:
    line_number: int
    start: float
    end: float
    lines: list[str]  # without markup
    markup: str
    voices: frozenset[str]


def is_subtitle_text(lines: Sequence[str]) -> bool:
    """Test whether the non-blank `lines` of a file open as subtitles do."""
    return any(
        line.startswith("WEBVTT") or _TIMING.match(line) for line in lines[:_MAX_HEADER_LINES]
    )


def parse_subtitles(text: str, path: Path, recording: Path) -> list[Segment]:
    """Return the spoken text of each cue, in its own case and punctuation.

    Parameters
    ----------
    text
        The contents of an SRT or WebVTT file.
    path
        That file, for error messages.
    recording
        Its audio. A cue that is still shown when the audio ends is clipped.
    """
    cues = sorted(_parse_cues(text, path), key=lambda cue: cue.start)
    cues = _remove_rolled_lines(_merge_highlighted_cues(cues))
    cues = _remove_speaker_labels(cues, recording)
    cues = _clip_rolling_cues(_merge_simultaneous_cues(cues))
    header = header_of(recording)
    segments = []
    for cue in cues:
        if cue.end <= cue.start:
            raise InputError(
                f"{path}, line {cue.line_number}: the cue ends at {cue.end:g} s, which is not "
                f"after its start at {cue.start:g} s"
            )
        end = header.seconds if header and cue.start < header.seconds < cue.end else cue.end
        segments.append(Segment(cue.start, end, " ".join(cue.lines), _get_speaker(cue)))
    return segments


def _parse_cues(text: str, path: Path) -> list[_Cue]:
    """Parse times and markup with pysubs2, which is given cue timings and payloads only.

    It would take WebVTT's identifiers and notes for text, and times in a payload for a new cue.
    """
    import pysubs2

    blocks = _split_cue_blocks(text, path)
    document = []
    for _, timing, payload in blocks:
        times = " --> ".join(map(_format_srt_time, timing.group(1, 2)))
        escaped_payload = _UNSPOKEN_MARKUP.sub("", payload).replace(":", "&#58;")
        document.append(f"{times}\n{escaped_payload}\n")
    events = pysubs2.SSAFile.from_string("".join(document), format_="srt")
    cues = []
    for (line_number, _, payload), event in zip(blocks, events, strict=True):
        lines = [" ".join(line.split()) for line in html.unescape(event.plaintext).split("\n")]
        lines = list(filter(None, lines))
        voices = frozenset(html.unescape(name).strip() for name in _VOICE.findall(payload))
        cues.append(_Cue(line_number, event.start / 1000, event.end / 1000, lines, payload, voices))
    return cues


def _format_srt_time(time: str) -> str:
    """Add the hours and the milliseconds if `time` omits them."""
    clock, _, fraction = time.replace(",", ".").partition(".")
    return f"{'0:' * (2 - clock.count(':'))}{clock},{fraction[:3]:0<3}"


def _split_cue_blocks(text: str, path: Path) -> list[tuple[int, re.Match[str], str]]:
    """Return (line number, timing, payload) for each cue."""
    lines = [line.strip() for line in text.replace("\ufeff", "").split("\n")]
    is_webvtt = any(line.startswith("WEBVTT") for line in lines[:_MAX_HEADER_LINES])
    timings = {index: match for index, line in enumerate(lines) if (match := _TIMING.match(line))}
    preamble = list(filter(None, lines[: min(timings, default=len(lines))]))
    if preamble and not timings and not is_webvtt:
        raise InputError(f"{path}: has no cue timing such as 00:00:01,000 --> 00:00:02,500")
    is_numbered = bool(preamble) and preamble[-1].isdecimal()
    payloads: dict[int, list[str]] = {}
    payload: list[str] = []
    in_metadata = False
    for index, line in enumerate(lines):
        starts_block = index == 0 or not lines[index - 1]
        if index in timings:
            if is_numbered and payload and payload[-1].isdecimal():
                payload.pop()
            payload = payloads[index] = [timings[index][3]]
            in_metadata = False
            continue
        if starts_block:
            in_metadata = is_webvtt and _METADATA_BLOCK.match(line) is not None
        is_identifier = starts_block and index + 1 in timings
        if is_identifier and not (is_numbered and line.isdecimal()):
            payload.append("")  # The payload's last line is then not taken for a cue number.
        elif line and not in_metadata:
            if _MALFORMED_TIMING.match(line):
                raise InputError(
                    f"{path}, line {index + 1}: expected a cue timing such as "
                    f"00:00:01,000 --> 00:00:02,500, got {line[:60]!r}"
                )
            payload.append(line)
    return [
        (index + 1, timings[index], "\n".join(filter(None, payload)))
        for index, payload in payloads.items()
    ]


def _are_adjacent(previous: _Cue, cue: _Cue) -> bool:
    return cue.start - previous.end <= _MAX_GAP_SECONDS


def _get_speaker(cue: _Cue) -> str | None:
    return min(cue.voices) if len(cue.voices) == 1 else None


def _merge_highlighted_cues(cues: list[_Cue]) -> list[_Cue]:
    """Merge runs of cues that show one text with a different word highlighted in each."""
    merged = cues[:1]
    for previous, cue in pairwise(cues):
        is_restyled = cue.lines == previous.lines and cue.markup != previous.markup
        is_phrase = len(" ".join(cue.lines).split()) > 1
        is_continued = cue.voices == previous.voices and _are_adjacent(previous, cue)
        if is_restyled and is_phrase and is_continued and not _is_transition(cue):
            merged[-1] = replace(merged[-1], end=cue.end)
        else:
            merged.append(cue)
    return merged


def _is_transition(cue: _Cue) -> bool:
    """Test whether `cue` only scrolls the display, as YouTube's 10 ms cues do."""
    return cue.end - cue.start < 0.015


def _remove_rolled_lines(cues: list[_Cue]) -> list[_Cue]:
    """In roll-up and paint-on captions, keep only the text that each cue adds to the last.

    A speaker may repeat a line too, so text is removed only if most cues carry text over.
    """
    trimmed = cues[:1]
    adjacent_count = repeat_count = 0
    evidence = 0.0
    for previous, cue in pairwise(cues):
        new_lines = cue.lines
        if previous.lines and cue.lines and _are_adjacent(previous, cue):
            adjacent_count += 1
            new_lines = _remove_repeated_prefix(previous.lines, cue.lines)
        if new_lines != cue.lines:
            repeat_count += 1
            if new_lines:  # A whole line that scrolls up is better evidence than a longer line.
                evidence += 1 if new_lines[0] in cue.lines else 0.5
            elif _is_transition(cue):
                evidence += 1
        trimmed.append(replace(cue, lines=new_lines))
    return trimmed if evidence >= 1 and 2 * repeat_count > adjacent_count else cues


def _remove_repeated_prefix(previous_lines: list[str], lines: list[str]) -> list[str]:
    """Remove the longest run of final `previous_lines` with which `lines` start."""
    text = "\n".join(lines) + "\n"
    for index in range(len(previous_lines)):
        prefix = "\n".join(previous_lines[index:])
        if text.startswith((f"{prefix}\n", f"{prefix} ")):
            return text[len(prefix) + 1 :].splitlines()
    return lines


def _remove_speaker_labels(cues: list[_Cue], recording: Path) -> list[_Cue]:
    """Move labels such as ``ANN:`` to `voices`, and drop the cues that only describe a sound."""
    lines = [_DIALOGUE_DASH.sub("", line) for cue in cues for line in cue.lines]
    turns = iter(split_turns(lines, recording))
    spoken_cues = []
    for cue in cues:
        cue_turns = list(islice(turns, len(cue.lines)))
        words = [
            word for turn in cue_turns for word in _SOUND_DESCRIPTION.sub("", turn.text).split()
        ]
        text = " ".join(words)
        voices = cue.voices or frozenset(turn.speaker for turn in cue_turns if turn.speaker)
        if any(map(str.isalnum, _BRACKETED.sub("", text))):
            spoken_cues.append(replace(cue, lines=[text], voices=voices))
    return spoken_cues


def _merge_simultaneous_cues(cues: list[_Cue]) -> list[_Cue]:
    """Merge one speaker's cues that start together, and a cue of no duration with its neighbour."""
    merged: list[_Cue] = []
    last_indices: dict[str | None, int] = {}
    for cue in cues:
        index = last_indices.get(_get_speaker(cue))
        if index is not None and _belong_together(previous := merged[index], cue):
            is_duplicate = previous.lines == cue.lines and previous.start == cue.start
            lines = previous.lines if is_duplicate else previous.lines + cue.lines
            merged[index] = replace(previous, end=max(previous.end, cue.end), lines=lines)
        else:
            last_indices[_get_speaker(cue)] = len(merged)
            merged.append(cue)
    return merged


def _belong_together(previous: _Cue, cue: _Cue) -> bool:
    has_no_duration = previous.start == previous.end or cue.start == cue.end
    return previous.start == cue.start or (has_no_duration and _are_adjacent(previous, cue))


def _clip_rolling_cues(cues: list[_Cue]) -> list[_Cue]:
    """End each cue where the next starts, if most cues stay on screen during the next one."""
    overlaps = [a.start < b.start < a.end and a.voices == b.voices for a, b in pairwise(cues)]
    if sum(overlaps) < 2 or 2 * sum(overlaps) <= len(overlaps):
        return cues
    clipped = [
        replace(cue, end=following.start) if is_overlapping else cue
        for (cue, following), is_overlapping in zip(pairwise(cues), overlaps)
    ]
    return [*clipped, cues[-1]]
