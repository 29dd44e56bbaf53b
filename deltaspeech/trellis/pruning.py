"""How both searches prune: by a beam, by the number of tokens, and more gently if that fails."""

from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline

# A search that loses the end is repeated, up to so many tries in all, each wider by these factors.
TRIES, WIDER_BEAM, MORE_ACTIVE = 4, 3, 2
_BINS = 256


class Pruning(NamedTuple):
    """Keep nodes within `beam` nats of a frame's best, and no more than about `max_active`."""

    beam: float = np.inf
    max_active: int = 2**40


@inline
def cutoff_of(
    tokens: np.ndarray, low: int, high: int, best: float, beam: float, max_active: int
) -> float:
    """Return the least `alpha` with which one of tokens[low:high] survives (histogram pruning)."""
    if high - low <= max_active:
        return best - beam
    span = min(beam, 1e4)
    bins, scale = np.zeros(_BINS + 1, np.int32), _BINS / span
    for i in range(low, high):
        bins[np.uint64(np.int64(min(best - tokens[np.uint64(i)].alpha, span) * scale))] += 1
    kept, level = np.int64(bins[0]), 1
    while level < _BINS and kept + bins[level] <= max_active:
        kept += bins[level]
        level += 1
    return best - level * span / _BINS
