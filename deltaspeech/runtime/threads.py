"""An ordered map over this machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from deltaspeech.errors import InputError


def count_jobs(jobs: int | None) -> int:
    """The number of threads to use: all the cores that this process may run on, by default."""
    if jobs is None:
        return os.process_cpu_count() or 1
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    return jobs


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, holding only a few results at a time."""
    jobs = count_jobs(jobs)
    if jobs == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(jobs)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
