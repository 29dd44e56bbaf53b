"""Reading one recording's transcript in the format that its contents have."""

import re
from collections.abc import Sequence
from pathlib import Path

from deltaspeech.corpus.elan import parse_elan_export
from deltaspeech.corpus.htk_labels import remove_contexts
from deltaspeech.corpus.labels import is_silence, join_labels, parse_labels
from deltaspeech.corpus.lines import number_lines, plain_text
from deltaspeech.corpus.nist import parse_nist
from deltaspeech.corpus.segments import Segment
from deltaspeech.corpus.subtitles import SUBTITLE_SUFFIXES, is_subtitle_text, parse_subtitles
from deltaspeech.corpus.textgrids import read_textgrid
from deltaspeech.corpus.tiers import TierSelection, convert_tiers
from deltaspeech.corpus.turns import CLOCK_TIME, Turn, remove_timestamps, split_turns
from deltaspeech.errors import InputError

EXPORT_ADVICE = "export plain text, SRT, WebVTT or a TextGrid"

# How files of formats that are not read begin, whatever their extension.
_SIGNATURES = {
    "JSON": r"""\[?\s*\{\s*["'][^\n]*?["']\s*:|\[\s*\[?\s*"[^\n"]*"\s*,""",
    "XML or HTML": r"<\?xml|<!DOCTYPE|<(?:html|tt|SAMI|Trans|ANNOTATION_DOCUMENT)\b",
    "RTF": r"\{\\rtf",
    "CHAT": r"@(?:UTF8|Begin|Participants)\b|\*\w+:\t(?s:.*)\n%\w+:\t",
    "SubStation Alpha": r"\[Script Info\]",
    "MicroDVD": r"\{\d+\}\{\d+\}",
    "RTTM": r"(?:SPEAKER|SPKR-INFO|LEXEME)\s.*<NA>",
    "BAS Partitur": r"LHD: Partitur",
    "Toolbox": r"\\(?:_sh|id|ref)\s",
    "MLF": r"#!MLF!#",
}
_SIGNATURE = re.compile("|".join(f"({signature})" for signature in _SIGNATURES.values()))
_TIME = rf"(?<![\w.:])(?:{CLOCK_TIME}|\d+\.\d+s?)"
_CELL = rf'"?(?:{_TIME}|\d+(?:,\d+)?)"?'
_TIME_PAIR = re.compile(rf'{_TIME}"?[\s,;|>–-]+"?{_TIME}|^\W*{_TIME}\s.*\s{_TIME}\W*$')
_TIME_CELLS = re.compile(
    rf"(?:^|[\t;|])\s*{_CELL}\s*[\t;|]\s*{_CELL}\s*[\t;|]|[\t;|]{_CELL}[\t;|]{_CELL}$"
    rf'|(?:^|\t){_TIME}(?:\t|$)|{_TIME}"?,"?{_TIME}|\d\s*-->\s*\d|\b\d\d:\d\d:\d\d[:;]\d\d\b'
)
_TIME_HEADINGS = re.compile(
    r'(?i)(?:^|[\t,;|])"?(?:start|begin|onset|[tx]min)[^\t,;|]*[\t,;|]'
    r'(?:.*[\t,;|])?"?(?:end|stop|offset|dur|[tx]max)'
)
_COLUMN_BREAK = re.compile(r"\S\t")
_DIGIT = re.compile(r"\d")
_PLAIN_SENTENCE = re.compile(r"[^\W\d_][^\d\t\n:：\\+]*")


def read_transcript(path: Path, recording: Path, selection: TierSelection) -> list[Segment]:
    """Return the segments of a transcript: one without times, unless the format has utterances.

    Parameters
    ----------
    path
        The transcript. Times, cue numbers, speaker labels and phone contexts are never returned as
        text: a layout that has them and is not understood is an `InputError`.
    recording
        Its audio, whose length tells times from spoken numbers.
    selection
        The tiers to read, if the format has tiers.
    """
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        return convert_tiers(*read_textgrid(path), selection, path, recording)
    text = plain_text(path)
    if suffix == ".txt" and _PLAIN_SENTENCE.fullmatch(text.strip()):
        return [Segment(0.0, None, " ".join(text.split()))]
    numbered = number_lines(text)
    lines = [line for _, line in numbered]
    if text.lstrip().startswith('File type = "ooTextFile'):
        return convert_tiers(*read_textgrid(path), selection, path, recording)
    if signature := _SIGNATURE.match(text.lstrip()):
        format_name = list(_SIGNATURES)[(signature.lastindex or 1) - 1]
        raise InputError(f"{path}: holds {format_name}, which is not read here; {EXPORT_ADVICE}")
    if suffix in SUBTITLE_SUFFIXES or is_subtitle_text(lines):
        return parse_subtitles(text, path, recording)
    if (segments := parse_nist(lines, path, recording)) is not None:
        return segments
    if tiers := parse_elan_export(text):
        return convert_tiers(tiers, 0.0, selection, path, recording)
    if (labels := parse_labels(numbered, path, recording)) is not None:
        return _join_turns(*_parse_label_turns(labels, path, recording))
    return _join_turns(*_parse_running_text(lines, path, recording))


def _parse_label_turns(
    labels: list[str], path: Path, recording: Path
) -> tuple[str | None, list[Turn]]:
    """Return the text of a label file, and its turns. A lone ``OY:`` or ``S1`` is a label."""
    if not re.search(r"[\s:：]", "".join(labels)):
        return join_labels(labels), []
    turns = split_turns(labels, recording)
    turns = [turn if turn.text else Turn(None, label) for turn, label in zip(turns, labels)]
    for turn in turns:
        if "\t" in turn.text:
            raise InputError(f"{path}: expected one column after the times, got {turn.text[:60]!r}")
    return join_labels(turn.text for turn in turns), turns


def _parse_running_text(
    lines: list[str], path: Path, recording: Path
) -> tuple[str | None, list[Turn]]:
    """Return the text of a plain transcript, and its turns."""
    turns = split_turns(remove_timestamps(lines, recording), recording)
    _check_no_times([turn.text for turn in turns], path)
    for turn in turns:
        if turn.speaker and _COLUMN_BREAK.search(turn.text):
            raise InputError(
                f"{path}: expected one column after the speaker, got {turn.text[:60]!r}; "
                f"{EXPORT_ADVICE}"
            )
    words = " ".join(turn.text for turn in turns).split()
    text = " ".join(words)
    if "+" in text:
        labels = [word for word in words if not is_silence(word)]
        if remove_contexts(labels) != labels:
            return join_labels(labels), turns
    return text, turns


def _join_turns(text: str | None, turns: list[Turn]) -> list[Segment]:
    """Return `text` as one untimed segment, with the speaker of `turns` if they have only one."""
    speakers = {turn.speaker for turn in turns if turn.speaker}
    speaker = speakers.pop() if len(speakers) == 1 else None
    return [Segment(0.0, None, text, speaker)] if text else []


def _check_no_times(lines: Sequence[str], path: Path) -> None:
    """Raise if the text that remains of a transcript is still laid out as a table of times."""
    numeric_lines = list(filter(_DIGIT.search, lines))
    rows = list(filter(_TIME_CELLS.search, numeric_lines))
    pairs = list(filter(_TIME_PAIR.search, numeric_lines))
    if len(pairs) > max(1, len(lines) / 2):
        rows += pairs
    if len(lines) > 1 and _TIME_HEADINGS.search(lines[0]) and _DIGIT.search(lines[1]):
        rows.append(lines[1])
    if rows:
        raise InputError(
            f"{path}: has times in a layout that is not read, as in {rows[0][:60]!r}; "
            f"{EXPORT_ADVICE}, or list the rows in a CSV headed path,start,end,text"
        )
