"""Alignments on their recordings' clocks: the tiers of a TextGrid, and the lines of a CTM file.

Both are made from records as scores.jsonl has them, whose times count from their utterance's start.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from deltaspeech.corpus.utterance import Utterance, path_id, relative_ids
from deltaspeech.formats.alignments import Span, ctm_lines
from deltaspeech.recognizer.passages import Mismatch

Record = Mapping[str, Any]

_SHORTEST_NOTE = 0.01  # seconds; Praat has no interval without length


def recording_names(utterances: Sequence[Utterance]) -> dict[str, str]:
    """By id, the name of each utterance's recording. A whole file's is the utterance's own id.

    A segment's is what its corpus calls the recording, or else its file's path without the
    extension and without the folders that all the files share.
    """
    cut = {e.path for e in utterances if e.entry is None and (e.start or e.end is not None)}
    paths = {e.path: path_id(e.path.absolute()) for e in utterances} if cut else {}
    short = relative_ids(paths.values())
    names = {e.id: e.recording or e.id for e in utterances if e.recording or e.path not in cut}
    taken, files = set(names.values()), dict[Path, str]()
    for each in utterances:
        if each.id not in names:
            if each.path not in files:
                name = short[paths[each.path]]
                files[each.path] = name + each.path.suffix if name in taken else name
                taken.add(files[each.path])
            names[each.id] = files[each.path]
    return names


def by_recording(records: Iterable[Record]) -> dict[str, list[Record]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[record.get("recording", record["id"])].append(record)
    return grouped


def format_ctm(records: Sequence[Record], tier: str) -> str:
    """Return the words or phones as CTM, sorted by recording, channel and time (NIST)."""
    channels = defaultdict[tuple[str, str], list[Span]](list)
    for record in records:
        channels[record["recording"], str(record["channel"])] += _spans(record, tier)
    return "".join(
        ctm_lines(name, channel, sorted(spans, key=lambda span: span[1]))
        for (name, channel), spans in sorted(channels.items())
    )


def tiers_of(records: Sequence[Record]) -> dict[str, list[Span]]:
    """One recording's tiers: words, phones, and notes if there are any, for each speaker.

    Intervals of a tier cannot overlap, so a segment whose words would gets further tiers.
    """
    rows: dict[tuple[str, int], dict[str, list[Span]]] = {}
    for record in sorted(records, key=lambda each: each.get("offset", 0.0)):
        own = {tier: _spans(record, tier) for tier in ("words", "phones")}
        own["notes"] = [
            (str(Mismatch(**e)), *_times(record, e)) for e in record.get("mismatches", ())
        ]
        speaker, row = record.get("speaker") or "", 0
        while not _follows(rows.get((speaker, row), {}).get("phones", []), own["phones"]):
            row += 1
        tiers = rows.setdefault((speaker, row), defaultdict(list))
        for tier, spans in own.items():
            tiers[tier] += spans
    named: dict[str, list[Span]] = {}
    has_several = len({speaker for speaker, _ in rows}) > 1
    for (speaker, row), tiers in rows.items():
        owner = " ".join(filter(None, [speaker * has_several, f"({row + 1})" * (row > 0)]))
        tiers["notes"] = _merged(tiers["notes"])
        named |= {
            f"{owner} - {tier}" if owner else tier: spans
            for tier, spans in tiers.items()
            if spans or tier != "notes"
        }
    return named


def _times(record: Record, item: Record) -> tuple[float, float]:
    offset = record.get("offset", 0.0)
    return round(item["start"] + offset, 6), round(item["end"] + offset, 6)


def _spans(record: Record, tier: str) -> list[Span]:
    return [(each["label"], *_times(record, each)) for each in record[tier]]


def _follows(earlier: Sequence[Span], later: Sequence[Span]) -> bool:
    return not (earlier and later) or earlier[-1][2] <= later[0][1]


def _merged(notes: Iterable[Span]) -> list[Span]:
    """Notes that overlap become one."""
    merged: list[Span] = []
    for label, start, end in sorted(notes, key=lambda note: note[1]):
        end = max(end, round(start + _SHORTEST_NOTE, 6))
        if merged and start < merged[-1][2]:
            before, start, stop = merged.pop()
            label, end = f"{before}; {label}", max(end, stop)
        merged.append((label, start, end))
    return merged
