"""Utterances that are features computed elsewhere, and what their columns hold."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.formats.features import Entry, read_stored
from deltaspeech.formats.stored import Stored
from deltaspeech.runtime.arrays import as_frames
from deltaspeech.runtime.inputs import file_version

USUAL_HOP = 0.01  # seconds, where a file does not say

# The correlation with our own slopes at which a block of columns is taken for deltas.
_LIKE_DELTAS = 0.9
_ENOUGH_FRAMES = 12
_MOST_VALUES = 10**7  # to look at; of wide features, only some frames are taken
_LAGS = np.arange(-4, 5)


def read_features_of(utterance: Utterance, hop: float = USUAL_HOP) -> Stored:
    """Return the utterance's stretch of frames, checked to be finite."""
    path, start, end = utterance.path, utterance.start, utterance.end
    if (start or end) and path.is_file():
        stored = _read_for_segments(path, utterance.entry, file_version(path))
        hop = stored.hop or hop
        frames = stored.values[round(start / hop) : end and round(end / hop)].copy()
    else:
        frames = (stored := read_stored(path, utterance.entry)).values
    return stored._replace(values=as_frames(frames, utterance.source))


@lru_cache(maxsize=2)
def _read_for_segments(path: Path, entry: Entry, version: tuple) -> Stored:
    """Keep a matrix, so that it is not read again for each segment that is cut from it."""
    return read_stored(path, entry)


def count_statics(examples: Sequence[Stored]) -> int:
    """Count the columns that come before the deltas. The examples have the same width.

    HTK's header may say. Otherwise deltas show as a block that follows the first's slopes.
    """
    width, flags = examples[0].values.shape[1], examples[0].kind.split("_")[1:]
    if "N" in flags:
        raise InputError("HTK's _N leaves out a static that its deltas need; save it without _N")
    if (blocks := 1 + sum(flag in flags for flag in "DAT")) > 1 and width % blocks == 0:
        return width // blocks
    # The nine frames around each frame that is clear of its utterance's edges.
    long = [each.values[:1000] for each in examples if len(each.values) >= len(_LAGS)]
    around = [sliding_window_view(values, len(_LAGS), axis=0) for values in long]
    if sum(map(len, around)) < _ENOUGH_FRAMES:
        return width
    step = 1 + sum(each.size for each in around) // _MOST_VALUES
    contexts = np.concatenate([each[::step] for each in around])
    sizes = [width // blocks for blocks in (4, 3, 2) if width % blocks == 0]
    return next((size for size in sizes if _has_slopes(contexts, size)), width)


def level_column(examples: Sequence[Stored], n_statics: int) -> int:
    """Return the energy column: the first static, or the last if that is HTK's energy or C0.

    Without a header it shows by changing far more slowly than the high cepstrum before it.
    """
    if {"E", "0"} & set(examples[0].kind.split("_")[1:]):
        return n_statics - 1
    if n_statics < 3:
        return 0
    pairs = [each.values[:, n_statics - 2 : n_statics] for each in examples]
    change = sum((np.diff(pair, axis=0) ** 2).sum(0) for pair in pairs)
    before, last = change / np.maximum(sum(len(pair) * pair.var(0) for pair in pairs), 1e-20)
    return n_statics - 1 if last < before / 3 else 0


def _has_slopes(contexts: np.ndarray, size: int) -> bool:
    """Test whether the second block of (frames, columns, lags) holds deltas of the first."""

    def unit(columns: np.ndarray) -> np.ndarray:
        centred = columns - columns.mean(0, dtype=np.float64)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-20)

    second = unit(contexts[:, size : 2 * size, len(_LAGS) // 2])
    slopes = (contexts[:, :size] @ (_LAGS * (abs(_LAGS) <= width)) for width in _LAGS[_LAGS > 0])
    return any((unit(each) * second).sum(0).mean() > _LIKE_DELTAS for each in slopes)
