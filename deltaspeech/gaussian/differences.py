"""Short differences of the statics, as further windows beside the deltas."""

from functools import cache, cached_property

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import Windows

MOST_DIFFERENCES = 8


class _Stacked(Windows):
    """The outputs of two sets of windows side by side, each with its own edge rule."""

    parts: tuple[Windows, Windows]

    def __init__(self, first: Windows, second: Windows) -> None:
        vars(self).update(
            filters=first.filters + second.filters, edges=first.edges, parts=(first, second)
        )

    @cached_property
    def reach(self) -> tuple[int, int]:
        before, after = zip(*(part.reach for part in self.parts))
        return max(before), max(after)

    @cached_property
    def taps(self) -> np.ndarray:
        table = np.zeros((self.span, self.span, len(self), self.span))
        for n in range(1, self.span + 1):
            rows = [part.matrix(n).reshape(n, len(part), n) for part in self.parts]
            table[n - 1, :n, :, :n] = np.concatenate(rows, axis=1)
        return table


@cache
def with_differences(windows: Windows, order: int) -> Windows:
    """The windows, followed by the first difference and so on up to the one of that order."""
    if not 0 <= order <= MOST_DIFFERENCES:
        raise InputError(f"differences: expected 0 to {MOST_DIFFERENCES}, got {order}")
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], [-1.0, 1.0]))
    centred = [np.pad(taps, (0, 1 - len(taps) % 2)) for taps in filters[1:]]
    return _Stacked(windows, Windows(centred)) if order else windows
