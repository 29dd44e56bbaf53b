"""What a Dask worker runs: a check of its copy of deltaspeech, then a call on one shard."""

import hashlib
import os
import pickle
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import psutil
from threadpoolctl import threadpool_limits

import deltaspeech
from deltaspeech.errors import InputError
from deltaspeech.runtime.snapshot_importer import SnapshotImporter
from deltaspeech.runtime.sources import find_imported_modules
from deltaspeech.runtime.user_code import Snapshot, get_process_id

_START_TIME_RESOLUTION_SECONDS = 1.0  # Linux truncates the boot time to a second.


class ClientInfo(NamedTuple):
    """What a worker must agree with. It is sent as a plain tuple, which any version can read."""

    version: str
    package_digest: str
    process_id: str
    run_id: str  # makes `check_installation` read the files again for each run


def compute_package_digest() -> str:
    """Return a digest of deltaspeech's source files, equal for a clone and an installed wheel."""
    root, digest = Path(deltaspeech.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py"), key=Path.as_posix):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] != "bundled" and all(part.isidentifier() for part in parts):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _detect_outdated_preload() -> bool:
    """Return whether a module imported before the first task may be older than its file."""
    start_time = psutil.Process().create_time() + _START_TIME_RESOLUTION_SECONDS
    just_imported = {*find_imported_modules(__name__), __package__}
    paths = [
        path
        for name, module in sys.modules.copy().items()
        if name.startswith("deltaspeech.") and name not in just_imported
        if (path := getattr(module, "__file__", None))
    ]
    return any(not os.path.exists(path) or os.path.getmtime(path) > start_time for path in paths)


_LOADED_DIGEST = None if _detect_outdated_preload() else compute_package_digest()
_IMPORTER = SnapshotImporter()


@lru_cache(maxsize=16)
def check_installation(client: ClientInfo, worker_address: str) -> None:
    """Raise `InputError` unless this process runs the same deltaspeech as the client."""
    if client.version != deltaspeech.__version__:
        raise InputError(
            f"the worker {worker_address} has deltaspeech {deltaspeech.__version__}; "
            f"install version {client.version} there"
        )
    if client.process_id == get_process_id():
        return
    if client.package_digest != compute_package_digest():
        raise InputError(
            f"the worker {worker_address} has deltaspeech {client.version} with other source files "
            "than the client's; install the client's copy there and restart the worker"
        )
    if client.package_digest != _LOADED_DIGEST:
        raise InputError(
            f"deltaspeech has changed since the worker {worker_address} started; restart the worker"
        )


def run_call(call: bytes, shard: bytes) -> bytes:
    """Return the pickled ``function(shard, *arguments)``, with the user's modules as on the client.

    Parameters
    ----------
    call
        A pickled pair: a `Snapshot`, and the pickled ``(function, arguments)``.
    shard
        The pickled first argument.
    """
    snapshot, payload = _load_call(call)
    with _IMPORTER.activate(snapshot) as generation:
        function, arguments = _load_function(payload, generation)
        return cloudpickle.dumps(function(pickle.loads(shard), *arguments))


@lru_cache(maxsize=2)
def _load_call(call: bytes) -> tuple[Snapshot, bytes]:
    return pickle.loads(call)


@lru_cache(maxsize=2)
def _load_function(payload: bytes, generation: int) -> Any:
    """Unpickle a call once for all of a worker's shards, so that they share a model's tables.

    `generation` invalidates the entry when the user's modules have been imported again.
    """
    function_and_arguments = pickle.loads(payload)
    _limit_blas_threads(len(sys.modules))
    return function_and_arguments


@cache
def _limit_blas_threads(module_count: int) -> None:
    """`module_count` changes with any import, which may load another BLAS."""
    threadpool_limits(1)
