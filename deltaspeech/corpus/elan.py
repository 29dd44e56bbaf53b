"""ELAN's tab-delimited export: tier, participant, times and annotation on each line."""

import re
from collections import defaultdict
from collections.abc import Sequence

from deltaspeech.corpus.tiers import Interval, Tier, create_tier
from deltaspeech.corpus.turns import CLOCK_TIME, parse_clock_time

_TIME = rf"(?:{CLOCK_TIME}|\d+(?:[.,]\d+)?(?:[eE]-\d\d?)?)"
_NAME = rf"(?!{_TIME}\t)[^\t]*"
# The start, the end and the optional duration may each be given in several formats.
_ROW = re.compile(rf"({_NAME})\t(?:({_NAME})\t)?({_TIME}(?:\t{_TIME})+)\t([^\t]*)\t*")


def parse_elan_export(text: str) -> list[Tier] | None:
    """Return the tiers of an export, or None if `text` is not one with times in seconds."""
    intervals: dict[tuple[str, str], list[Interval]] = defaultdict(list)
    for line in filter(str.strip, text.split("\n")):
        cells = [cell.strip() for cell in line.split("\t")]
        if line.startswith('"'):  # ELAN quotes nothing, but a spreadsheet may quote every cell.
            cells = [cell.removeprefix('"').removesuffix('"').replace('""', '"') for cell in cells]
        match = _ROW.fullmatch("\t".join(cells))
        if not match or not (span := _parse_span(match[3].split("\t"))):
            return None
        intervals[match[1], match[2] or ""].append((*span, " ".join(match[4].split())))
    return [create_tier(name, rows, speaker) for (name, speaker), rows in intervals.items()]


def _parse_span(cells: Sequence[str]) -> tuple[float, float] | None:
    """Return the first two times of one format. Integers alone could be milliseconds or samples."""
    times = [cell for cell in cells if ":" in cell]
    if not times and not all(map(str.isdigit, cells)):
        times = [cell for cell in cells if len(cells) == 2 or not cell.isdigit()]
    if len(times) < 2:
        return None
    start, end = map(parse_clock_time, times[:2])
    return (start, end) if start < end else None
