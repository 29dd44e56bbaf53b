"""The columns of a manifest that give times, and the stretch that they describe."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from deltaspeech.corpus.headers import MAX_OVERSHOOT, header_of
from deltaspeech.corpus.utterance import as_seconds, check_stretch
from deltaspeech.errors import InputError
from deltaspeech.formats.names import format_of

# Matched against a heading's letters alone, so that "Start time (ms)" is "starttimems".
_HEADING = re.compile(
    r"(?:audio|clip|segment|seg|speech|utterance|utt|time|t|(?P<count>sample|frame))?"
    r"(?:(?P<start>start|begin|beg|onset|offset|[tx]min|from)"
    r"|(?P<end>end|stop|finish|[tx]max|to)"
    r"|(?P<duration>duration|dur|length(?=.)|(?<=.)length))"
    r"(?:timestamp|time|offset|position|pos|at)?(?:in)?"
    r"(?:s|secs?|seconds?|(?P<milli>ms|msecs?|millis|milliseconds?)"
    r"|(?P<other>samples?|frames?|mins?|minutes?|hours?|us|ns|idx|index))?"
)
_ROUNDING = 0.06  # seconds by which two statements of one time may differ


@lru_cache(maxsize=1024)
def time_column(heading: str) -> re.Match[str] | None:
    return _HEADING.fullmatch(re.sub("[^a-z]", "", heading))


def stretch_of(row: Mapping[str, str]) -> tuple[float, float | None, float | None]:
    """Return (start, end, duration) in seconds.

    The duration is None unless it is the only time given.
    """
    times: dict[str, tuple[str, float]] = {}
    for heading, cell in row.items():
        if not (cell and (match := time_column(heading))):
            continue
        if match[0] in ("from", "to") and not {"from", "to"} <= row.keys():
            continue
        if match["count"] or match["other"]:
            raise InputError(f"{heading} is not in seconds; give start and end in seconds instead")
        role = next(name for name in ("start", "end", "duration") if match[name])
        if match["start"] == "offset" and any("onset" in name for name in row):
            role = "end"
        seconds = as_seconds(cell, heading) / (1000 if match["milli"] else 1)
        other, earlier = times.setdefault(role, (heading, seconds))
        if abs(seconds - earlier) > _ROUNDING:
            raise InputError(f"{other} and {heading} both give the {role}, and differ; remove one")
    start, end, duration = (times.get(name, ("", None))[1] for name in ("start", "end", "duration"))
    if duration is not None:
        if start is None and end is None:
            check_stretch(0.0, duration)
            return 0.0, None, duration
        if end is None:
            end = (start or 0.0) + duration
        elif start is None:
            start = max(end - duration, 0.0)
        if abs(end - (start or 0.0) - duration) > _ROUNDING:
            raise InputError(
                f"{start:g} to {end:g} s does not last the {duration:g} s that "
                f"{times['duration'][0]} says; give all times in seconds, or remove that column"
            )
    check_stretch(start or 0.0, end)
    return start or 0.0, end, None


def end_after(duration: float, path: Path) -> float | None:
    """Return the end of a segment given only by its duration, or None if it is the whole file."""
    if not (header := header_of(path)):
        return duration if format_of(path) else None
    if duration > header.seconds + MAX_OVERSHOOT:
        raise InputError(f"the duration is {duration:g} s, but {path} lasts {header.seconds:g} s")
    return None if duration >= header.seconds - _ROUNDING else duration
