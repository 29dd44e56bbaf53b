"""Workers on a Dask cluster.

Nothing is scattered: data goes out as the input of a task, so that the scheduler can compute again
whatever a lost worker held. Shards are kept pickled, which lets Dask weigh them and spill to disk.
"""

import logging
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from deltaspeech import __version__
from deltaspeech.errors import InputError
from deltaspeech.runtime.progress import log

try:
    import dask
    import distributed

    from deltaspeech.runtime.cluster_worker import ClientInfo, compute_package_digest
    from deltaspeech.runtime.user_code import CodeCollector, get_process_id
except ImportError:
    raise InputError(
        "a scheduler needs Dask; in a clone of deltaspeech, run: pip install '.[cluster]'"
    ) from None

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 60.0  # for the first worker to join
_AHEAD = 4  # unread results, for each thread of the cluster
_PATIENCE = 30.0  # seconds without a result before we ask whether any worker is left


@dataclass(frozen=True)
class Cluster:
    """`Workers` on Dask, for which a handle is a pickled shard or the future of one."""

    client: Any
    address: str
    collector: CodeCollector
    task: Callable[..., bytes]

    def check_workers(self) -> None:
        """Refuse workers with another deltaspeech. Tasks repeat this for those that join later."""
        with self._watching():
            for result in self.client.run(self.task, on_error="return").values():
                # An OSError means that the worker has just left.
                if isinstance(result, Exception) and not isinstance(result, OSError):
                    raise result

    def put(self, shards: Iterable[Any]) -> list[Any]:
        return [self.collector.serialize(shard) for shard in shards]

    def keep(self, function: Callable[..., Any], handles: list[Any], *arguments: Any) -> list[Any]:
        with self._watching():
            futures = list(self._submit(function, handles, arguments))
            for future in futures:
                self._wait(future)
            return futures

    def run(
        self, function: Callable[..., Any], handles: list[Any], *arguments: Any
    ) -> Iterator[Any]:
        with self._watching():
            pending: deque[Any] = deque()
            max_pending = 1
            for index, future in enumerate(self._submit(function, handles, arguments)):
                pending.append(future)
                if index % max_pending == 0:  # An adaptive cluster changes size during a pass.
                    max_pending = _AHEAD * max(sum(self.client.nthreads().values()), 1)
                if len(pending) > max_pending:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())

    def _submit(
        self, function: Callable[..., Any], handles: list[Any], arguments: tuple[Any, ...]
    ) -> Iterator[Any]:
        """The call travels once to each worker, and each task goes to where its shard is."""
        payload = self.collector.serialize((function, arguments))
        call = self.client.submit(
            bytes, pickle.dumps((self.collector.snapshot, payload)), pure=False
        )
        kept = [handle for handle in handles if not isinstance(handle, bytes)]
        holders = self.client.who_has(kept) if kept else {}
        name = getattr(function, "__name__", "task").strip("_")
        for handle in handles:
            near = None if isinstance(handle, bytes) else list(holders.get(handle.key, ())) or None
            yield self.client.submit(
                self.task,
                call,
                handle,
                key=f"{name}-{os.urandom(16).hex()}",
                workers=near,
                allow_other_workers=bool(near),
            )

    def _wait(self, future: Any) -> None:
        while not future.done():
            try:
                future.exception(_PATIENCE)
            except TimeoutError:
                if not self.client.nthreads():
                    log.warning(f"{self.address} has lost all its workers; waiting for new ones")
        if future.status in ("error", "cancelled"):
            future.result()

    def _result(self, future: Any) -> Any:
        self._wait(future)
        return pickle.loads(future.result())

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker:
            raise ConnectionError(
                f"{self.address}: one task has killed several workers; give them more memory"
            ) from None
        except (Exception, CancelledError) as error:
            if isinstance(error, ImportError) and error.name == "deltaspeech":
                raise InputError(str(error)) from None
            cut = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if not cut and self.client.status == "running":
                raise
            raise ConnectionError(f"{self.address}: lost the scheduler") from None


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError, TypeError:
        raise InputError(
            f"{address}: no Dask scheduler answers; start one with `dask scheduler`, "
            "and give its address as tcp://HOST:PORT"
        ) from None
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        collector = CodeCollector()
        run_id = os.urandom(16).hex()
        task = _make_task(
            ClientInfo(__version__, compute_package_digest(), get_process_id(), run_id)
        )
        if not client.nthreads():
            _request_worker(client, address)
        cluster = Cluster(client, address, collector, task)
        cluster.check_workers()
        yield cluster


def _request_worker(client: Any, address: str) -> None:
    """Wait for a worker while a task is pending, without which an adaptive cluster stays empty."""
    log.info(f"Waiting for a worker to join {address}")
    timeout = dask.utils.parse_timedelta(
        dask.config.get("deltaspeech.worker-timeout", WORKER_SECONDS)
    )
    try:
        client.submit(int, pure=False).result(timeout)
    except TimeoutError:
        raise InputError(
            f"{address}: has no workers after {timeout:g} s; start some with "
            f"`dask worker {address}`, or wait longer with DASK_DELTASPEECH__WORKER_TIMEOUT=30m"
        ) from None


def _make_task(client_info: ClientInfo) -> Callable[..., bytes]:
    """Return the function of a run's tasks. Without arguments, it only checks the worker.

    It is a closure, and so is pickled by value: a worker without deltaspeech can still load it.
    """
    fields = tuple(client_info)

    def run_task(*arguments: bytes, dask_worker: Any = None) -> bytes:
        address = (dask_worker or distributed.get_worker()).address
        try:
            from deltaspeech.runtime.cluster_worker import ClientInfo, check_installation, run_call
        except ImportError as error:
            raise ImportError(
                f"the worker {address} has no deltaspeech, or another version ({error}); "
                f"install version {fields[0]} there",
                name="deltaspeech",
            ) from None
        check_installation(ClientInfo(*fields), address)
        return run_call(*arguments) if arguments else b""

    return run_task
