"""The one map-reduce: data cut into shards that stay where they are while models come to them."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from deltaspeech.runtime.blas import limit_blas_threads
from deltaspeech.runtime.scratch import scratch_folder, scratch_root
from deltaspeech.runtime.shelf import Shelf, Shelved
from deltaspeech.runtime.threads import count_jobs, thread_map

_MEMORY = 128 << 20  # bytes of shards; enough for all the versions of about an hour of speech


class Workers(Protocol):
    """Where shards are kept and functions run. A handle stands for one kept shard."""

    def put(self, shards: Iterable[Any]) -> list[Any]:
        """Keep these shards, and return their handles."""

    def keep(self, function: Callable[..., Any], handles: list[Any], *arguments: Any) -> list[Any]:
        """Keep ``function(shard, *arguments)`` for each shard, and return the handles."""

    def run(
        self, function: Callable[..., Any], handles: list[Any], *arguments: Any
    ) -> Iterator[Any]:
        """Yield ``function(shard, *arguments)`` for each shard, in order."""


@dataclass(frozen=True)
class Threads:
    """This machine's cores. Several shards are kept on the `shelf`, if there is one."""

    jobs: int | None = None
    shelf: Shelf | None = None

    def put(self, shards: Iterable[Any]) -> list[Any]:
        return list(shards)

    def keep(self, function: Callable[..., Any], handles: list[Any], *arguments: Any) -> list[Any]:
        shelf = self.shelf if len(handles) > 1 else None

        def derive(shard: Any) -> Any:
            result = function(shard, *arguments)
            return result if shelf is None else shelf.put(result)

        return list(self.run(derive, handles))

    def run(
        self, function: Callable[..., Any], handles: list[Any], *arguments: Any
    ) -> Iterator[Any]:
        def task(handle: Any) -> Any:
            return function(handle.load() if isinstance(handle, Shelved) else handle, *arguments)

        return thread_map(task, handles, min(count_jobs(self.jobs), max(len(handles), 1)))


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """A Dask cluster's workers, or else threads that keep most shards on disk."""
    count_jobs(jobs)
    with ExitStack() as stack:
        stack.enter_context(limit_blas_threads())
        if scheduler is not None:
            from deltaspeech.runtime.cluster import connect

            yield stack.enter_context(connect(scheduler))
        else:
            root = scratch_root()
            yield Threads(
                jobs, Shelf(stack.enter_context(scratch_folder(root)), _MEMORY) if root else None
            )


@dataclass(frozen=True)
class Shards[Shard]:
    """Results come and add up in shard order, so they do not depend on the number of workers.

    A function is defined at module level, so that a cluster can run it, and changes no shard.
    """

    workers: Workers
    handles: list[Any]

    @staticmethod
    def of[Item](shards: Iterable[Item], workers: Workers) -> Shards[Item]:
        return Shards(workers, workers.put(shards))

    def derive[Result](self, function: Callable[..., Result], *arguments: Any) -> Shards[Result]:
        """New shards, one from each of these."""
        return Shards(self.workers, self.workers.keep(function, self.handles, *arguments))

    def map[Result](self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return self.workers.run(function, self.handles, *arguments)

    def sum[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The results added up; tuples are added item by item."""
        return reduce(_add, self.map(function, *arguments))


def joined[Result](*parts: Shards[Result]) -> Shards[Result]:
    """The shards of several sets that the same workers keep."""
    return Shards(parts[0].workers, [handle for part in parts for handle in part.handles])


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(map(_add, left, right))
    return operator.add(left, right)
