"""NIST's CTM and STM files as the transcript of one recording."""

import re
from collections.abc import Sequence
from pathlib import Path

from deltaspeech.corpus.headers import header_of
from deltaspeech.corpus.labels import join_labels
from deltaspeech.corpus.problems import some
from deltaspeech.corpus.segments import Segment
from deltaspeech.errors import InputError

NIST_SUFFIXES = (".stm", ".ctm")

_SOURCE = r"(?P<recording>\S+)\s+(?P<channel>[A-Z]|\d{1,2}|NA)"
_TIME = r"\d+(?:\.\d+)?"
_CTM = re.compile(
    rf"{_SOURCE}\s+(?P<start>{_TIME})\s+(?P<duration>{_TIME})\s+(?P<text>\S+)"
    r"(?:\s+(?:-?[\d.]+(?:e-?\d+)?|NA)(?:\s+\S+){0,2})?"
)
_STM = re.compile(
    rf"{_SOURCE}\s+(?P<speaker>\S+)\s+(?P<start>{_TIME})\s+(?P<end>{_TIME})"
    r"(?:\s+<[^<>\s]*>)?(?:\s+(?P<text>.*))?"
)
_ALTERNATIVES = re.compile(r"\{\s*([^{}/]*?)\s*/[^{}]*\}")
_VARIANT_NUMBER = re.compile(r"(?<=\S)\(\d+\)")
_EXCLUDED_REGION = "ignore_time_segment_in_scoring"


def parse_nist(lines: Sequence[str], path: Path, recording: Path) -> list[Segment] | None:
    """Return an STM's segments or each channel's words in a CTM, or None for other text.

    Parameters
    ----------
    lines
        The file's non-blank lines.
    path
        The file. If its extension is one of `NIST_SUFFIXES`, other text is an error.
    recording
        Its audio. The file's two channel labels, sorted, are the channels of a stereo recording.
    """
    suffix = path.suffix.lower()
    records = [line for line in lines if not line.startswith(";;")]
    for expression in (_STM, _CTM) if suffix == ".stm" else (_CTM, _STM):
        if all(map(expression.fullmatch, records)):
            break
    else:
        if suffix in NIST_SUFFIXES:
            expression = _STM if suffix == ".stm" else _CTM
            invalid_record = next(line for line in records if not expression.fullmatch(line))
            fields = ", ".join(expression.groupindex)
            raise InputError(f"{path}: expected the fields {fields}; got {invalid_record[:60]!r}")
        return None
    rows = [match.groupdict("") for line in records if (match := expression.fullmatch(line))]
    recording_names = sorted({row["recording"] for row in rows})
    if suffix not in NIST_SUFFIXES:
        has_decimals = any(
            "." in row["start"] + row.get("end", row.get("duration", "")) for row in rows
        )
        is_export = any("\t" in line for line in records) and recording_names != [recording.stem]
        if is_export or not has_decimals:
            return None
    if len(recording_names) > 1:
        raise InputError(f"{path}: transcribes several recordings: {some(recording_names)}")
    rows.sort(key=lambda row: float(row["start"]))
    labels = sorted({row["channel"] for row in rows})
    is_stereo = len(labels) == 2 and (header := header_of(recording)) and header.channels == 2
    channels = {label: index if is_stereo else None for index, label in enumerate(labels)}
    if expression is _STM:
        return [
            Segment(float(row["start"]), float(row["end"]), text, row["speaker"], channel)
            for row in rows
            for channel in [channels[row["channel"]]]
            if (text := _clean_stm_text(row["text"]))
        ]
    return [
        Segment(0.0, None, text, channel=channel)
        for channel in dict.fromkeys(channels.values())
        if (text := join_labels(row["text"] for row in rows if channels[row["channel"]] == channel))
    ]


def _clean_stm_text(text: str) -> str | None:
    """Keep the first of ``{ a / b }``, and drop silences, the null word ``@`` and ``(2)``."""
    words = _VARIANT_NUMBER.sub("", _ALTERNATIVES.sub(r"\1", text)).split()
    return join_labels(word for word in words if word.lower() not in ("@", _EXCLUDED_REGION))
