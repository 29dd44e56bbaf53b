"""Positioning decoded audio at its container's timestamps."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

# A smaller offset is left until it accumulates: timestamps are rounded, or read from a wall clock.
JITTER_SECONDS = 0.03
# An offset counts only if it persists for this many packets, which jitter and outliers do not.
_LOOKAHEAD_PACKETS = 32
# A larger step, backwards or forwards, is a discontinuity of the clock.
_MAX_OVERLAP_SECONDS = 1.0
_MAX_GAP_SECONDS = 3600.0
# Beyond one maximal gap, the limit on silence per decoded second. It bounds a file's expansion.
_MAX_SILENCE_RATIO = 20
_MAX_UNREPORTED_OVERLAP_FRACTION = 0.01


@dataclass(slots=True)
class Chunk:
    """The output of one packet. `start` and `stop` count decoded samples, ignoring timestamps."""

    start: int
    stop: int
    offset: float  # seconds by which its timestamp is later than `start`
    frames: list[Any]
    packet: Any


def position_chunks(
    chunks: Iterable[Chunk], rate: int, resolution: float, warn: Callable[[str], None]
) -> Iterator[tuple[int, Chunk]]:
    """Yield (shift, chunk), where `chunk.start + shift` is the chunk's position in the recording.

    The shift increases at a gap and decreases at an overlap. It is unchanged at a discontinuity,
    such as the boundary of concatenated files. `resolution` is the timestamps' unit in seconds.
    """
    tolerance = JITTER_SECONDS + resolution
    chunks = iter(chunks)
    window = deque(islice(chunks, _LOOKAHEAD_PACKETS))
    shift = 0
    handled_offset = 0.0
    overlap_seconds = 0.0
    while window:
        chunk = window[0]
        if abs(chunk.offset - handled_offset) > tolerance:
            steps = [later.offset - handled_offset for later in window]
            step = max(min(steps), 0) + min(max(steps), 0)
            if abs(step) > tolerance:
                handled_offset += step
                correction = _choose_correction(step, chunk, shift, rate, warn)
                shift += round(correction * rate)
                overlap_seconds -= min(correction, 0)
        yield shift, window.popleft()
        if (following := next(chunks, None)) is not None:
            window.append(following)
    if overlap_seconds and overlap_seconds > _MAX_UNREPORTED_OVERLAP_FRACTION * chunk.stop / rate:
        warn(f"its timestamps overlap; {overlap_seconds:.2f} s of audio were dropped")


def _choose_correction(
    step: float, chunk: Chunk, shift: int, rate: int, warn: Callable[[str], None]
) -> float:
    """Return the seconds to insert before `chunk`, or to drop if negative, at a timestamp step."""
    decoded_seconds = chunk.start / rate
    if step < 0:
        is_restart = decoded_seconds + chunk.offset < JITTER_SECONDS
        return 0.0 if is_restart or -step > _MAX_OVERLAP_SECONDS else step
    allowance = _MAX_SILENCE_RATIO * decoded_seconds - shift / rate
    if step > _MAX_GAP_SECONDS + min(allowance, 0):
        time = (chunk.start + shift) / rate
        warn(f"its timestamps jump by {step:.0f} s at {time:.2f} s; read without that gap")
        return 0.0
    return step
