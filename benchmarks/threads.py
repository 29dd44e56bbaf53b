"""The gain in wall time from a second thread, on an hour of `benchmarks.scale`'s corpus.

It needs two idle cores, so nothing else may run beside it.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.scale import Copies
from benchmarks.timing import Row

HOURS = 1


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        copies = Copies(Path(name))
        copies.grow(HOURS)
        for job, run, repeats in ("training", copies.train, 2), ("decoding", copies.recognize, 1):
            one, two = map(min, zip(*([run(n).wall for n in (1, 2)] for _ in range(repeats))))
            yield Row("threads", job, {"one": one, "two": two})
