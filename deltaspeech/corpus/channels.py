"""Matching two speakers to the two channels of a stereo recording."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import read_audio

Span = tuple[float, float]  # start and end in seconds

_CHANNEL_NAMES = (re.compile(r"(?i)left|l|ch(annel)?.?1"), re.compile(r"(?i)right|r|ch(annel)?.?2"))
_SAMPLED_SPAN_COUNT = 3
_MAX_SAMPLE_SECONDS = 10.0
_FRAME_SECONDS = 0.05
_SWAP_DECIBELS = 6.0  # difference of the speakers' left-right balances that overrides tier order
_ABSENT_DECIBELS = 10.0  # a speaker is absent from a channel that is this much quieter
_UNUSED_DECIBELS = 30.0  # a channel that is this much quieter during all speech is unused
_MAX_ENVELOPE_CORRELATION = 0.8  # of channels that carry different speech


def assign_channels(recording: Path, solo_spans: Mapping[str, Sequence[Span]]) -> dict[str, int]:
    """Return each speaker's channel, or an empty mapping if one channel carries both speakers.

    Parameters
    ----------
    recording
        A file with two channels.
    solo_spans
        For each of two speakers, in tier order, the spans in which the other is silent. The levels
        there decide; if they are inconclusive, names such as ``left`` do, and then the order.
    """
    first, second = solo_spans
    if _CHANNEL_NAMES[1].fullmatch(first) and _CHANNEL_NAMES[0].fullmatch(second):
        first, second = second, first
    first_balance = _compute_balance(_measure_envelopes(recording, solo_spans[first]))
    second_balance = _compute_balance(_measure_envelopes(recording, solo_spans[second]))
    if second_balance - first_balance > _SWAP_DECIBELS:
        first, second = second, first
        first_balance, second_balance = second_balance, first_balance
    if first_balance < -_ABSENT_DECIBELS or second_balance > _ABSENT_DECIBELS:
        return {}
    return {first: 0, second: 1}


def has_distinct_channels(recording: Path, spans: Sequence[Span]) -> bool:
    """Test whether the two channels of `recording` carry different speech during `spans`."""
    envelopes = _measure_envelopes(recording, spans)
    if abs(_compute_balance(envelopes)) > _UNUSED_DECIBELS:
        return False
    if envelopes.shape[1] < 2 or not envelopes.std(axis=1).all():
        return True
    return bool(np.corrcoef(envelopes)[0, 1] < _MAX_ENVELOPE_CORRELATION)


def _measure_envelopes(recording: Path, spans: Sequence[Span]) -> np.ndarray:
    """Return the RMS of both channels in the longest `spans`, with shape (2, frames)."""
    envelopes = [np.empty((2, 0))]
    for start, end in sorted(spans, key=lambda span: span[0] - span[1])[:_SAMPLED_SPAN_COUNT]:
        end = min(end, start + _MAX_SAMPLE_SECONDS)
        try:
            left, sample_rate = read_audio(recording, start, end, 0)
            right, _ = read_audio(recording, start, end, 1)
        except InputError:  # Reported with the utterance when that is read.
            continue
        frame_length = max(round(_FRAME_SECONDS * sample_rate), 1)
        frame_count = len(left) // frame_length
        samples = np.stack([left, right])[:, : frame_count * frame_length]
        envelopes.append(samples.reshape(2, frame_count, frame_length).std(axis=2))
    return np.hstack(envelopes)


def _compute_balance(envelopes: np.ndarray) -> float:
    """Return the level of channel 0 over that of channel 1 in decibels; 0 for silence."""
    left_energy, right_energy = np.square(envelopes).sum(axis=1) + 1e-12
    return float(10 * np.log10(left_energy / right_energy))
