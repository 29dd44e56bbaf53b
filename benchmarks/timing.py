"""Side-by-side timing: one thread, CPU time, the best of several interleaved runs."""

import math
import resource
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from threadpoolctl import threadpool_limits

Job = Callable[[], object]


class Row(NamedTuple):
    """One case of a table. Every job does the same work; the first is ours."""

    table: str
    case: str
    seconds: dict[str, float]
    amount: float | None = None  # of work, in the table's unit
    notes: Mapping[str, str] = {}  # further columns


def cpu_seconds(job: Job) -> float:
    """The CPU time of one run, with that of the programs it starts and waits for."""

    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = clock()
    job()
    return clock() - start


def best_seconds(jobs: Mapping[str, Job], repeats: int = 5) -> dict[str, float]:
    """Each job's least CPU time. Jobs take turns, so that a busy machine slows them alike.

    The first run may have to compile kernels and load libraries, so repeat at least twice.
    """
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(repeats):
        with threadpool_limits(1):
            for name, job in jobs.items():
                best[name] = min(best[name], cpu_seconds(job))
    return best
