"""Arrays of different lengths, stored end to end so that one kernel call covers them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    """The n + 1 boundaries of n consecutive runs."""
    runs = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(runs) + 1, np.int64)
    runs.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """start, start + 1, ... for each start and length, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


@dataclass(frozen=True)
class Ragged:
    """Item i is ``values[offsets[i]:offsets[i + 1]]``."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, items: Sequence[np.ndarray]) -> Ragged:
        values = np.ascontiguousarray(np.concatenate(items))
        return cls(values, offsets_of([len(item) for item in items]))

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> np.ndarray:
        """For each row of `values`, the item that it belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def like(self, values: np.ndarray) -> Ragged:
        """Other values, cut at the same places."""
        return Ragged(np.ascontiguousarray(values), self.offsets)

    def rows(self, items: np.ndarray) -> np.ndarray:
        """The places in `values` of these items' rows, end to end."""
        return ranges(self.offsets[items], self.lengths[items])

    def take(self, items: np.ndarray) -> Ragged:
        return Ragged(self.values.take(self.rows(items), axis=0), offsets_of(self.lengths[items]))

    def __add__(self, other: Ragged) -> Ragged:
        offsets = np.append(self.offsets, self.offsets[-1] + other.offsets[1:])
        return Ragged(np.concatenate([self.values, other.values]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, item: int) -> np.ndarray:
        return self.values[self.offsets[item] : self.offsets[item + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[item] for item in range(len(self)))


def batches(sequences: Sequence[np.ndarray], frames: int = 8192) -> Iterator[Ragged]:
    """Float64 copies, in shards of about so many frames that do not depend on their order."""

    def place(each: np.ndarray) -> tuple[int, float, int]:
        # The first value settles most ties, and in the same way whatever the data's units.
        first = each.item(0)
        return (
            len(each),
            0.0 if math.isnan(first) else first,
            crc32(np.ascontiguousarray(each).data),
        )

    ordered = sorted(sequences, key=place)
    lengths = np.array([len(each) for each in ordered])
    cuts = np.flatnonzero(np.diff(offsets_of(lengths)[:-1] // frames)) + 1
    for low, high in zip([0, *cuts], [*cuts, len(ordered)]):
        values = np.concatenate(ordered[low:high], dtype=np.float64)
        yield Ragged(values, offsets_of(lengths[low:high]))
