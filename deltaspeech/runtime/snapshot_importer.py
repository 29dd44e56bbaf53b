"""Importing a client's snapshot of the user's modules on a Dask worker."""

import importlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from deltaspeech.errors import InputError
from deltaspeech.runtime.user_code import (
    ModuleRecord,
    Snapshot,
    find_module_spec,
    get_package,
    get_process_id,
    is_library,
    read_module,
)


class SnapshotImporter(MetaPathFinder):
    """Imports a snapshot's modules on a worker, in place of any that it had loaded.

    `sys.modules` is shared by the worker's threads, so one snapshot is active at a time.
    """

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._task_count = 0
        self._generation = 0
        self._snapshot = Snapshot(None, "", "", {})
        self._user_names: set[str] = set()  # imported under this snapshot
        self._added_directory: str | None = None
        self._compiled_digests: dict[str, bytes] = {}
        self._library_versions: dict[str, tuple[int, int] | None] = {}  # by path, when imported

    @contextmanager
    def activate(self, snapshot: Snapshot) -> Iterator[int]:
        """Import from `snapshot` within the block, once tasks of other snapshots have ended.

        Yields a number that changes whenever modules are replaced.
        """
        if snapshot.version is None or snapshot.process_id == get_process_id():
            yield 0
            return
        with self._condition:
            self._condition.wait_for(
                lambda: not self._task_count or self._snapshot.version == snapshot.version
            )
            if self._snapshot.version != snapshot.version:
                self._replace_snapshot(snapshot)
            self._task_count += 1
        try:
            yield self._generation
        finally:
            with self._condition:
                self._task_count -= 1
                self._condition.notify_all()

    def _replace_snapshot(self, snapshot: Snapshot) -> None:
        for path, version in self._library_versions.items():
            if _get_file_version(path) != version:
                raise InputError(
                    f"{path} has changed since a worker imported it; restart the worker"
                )
        packages = set(map(get_package, [*self._user_names, *snapshot.modules]))
        for name in sys.modules.copy():
            if get_package(name) in packages:
                del sys.modules[name]
        if self._added_directory in sys.path:
            sys.path.remove(self._added_directory)
        self._added_directory = None if snapshot.directory in sys.path else snapshot.directory
        if self._added_directory:
            sys.path.append(self._added_directory)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        importlib.invalidate_caches()
        self._snapshot, self._user_names = snapshot, set(snapshot.modules)
        self._generation += 1

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._task_count:
            return None
        if (record := self._snapshot.modules.get(name)) is None:
            self._record_import(name, find_module_spec(name, path))
            return None
        if record.is_compiled:
            return self._check_compiled_module(name, record, find_module_spec(name, path))
        origin, search_path = record.origin, record.search_path
        if origin and not os.path.exists(origin) and (local := find_module_spec(name, path)):
            # The module's data files are beside this worker's own copy.
            origin, search_path = local.origin, local.submodule_search_locations
        spec = ModuleSpec(name, _MemoryLoader(origin or name, record.content), origin=origin)
        spec.submodule_search_locations = search_path
        spec.has_location = origin is not None
        return spec

    def _record_import(self, name: str, spec: ModuleSpec | None) -> None:
        """Record a module outside the snapshot: a library, or one imported by a computed name."""
        if spec and not is_library(name, spec):
            self._user_names.add(name)
        elif spec and spec.origin and get_package(name) != "deltaspeech":
            self._library_versions.setdefault(spec.origin, _get_file_version(spec.origin))

    def _check_compiled_module(
        self, name: str, expected: ModuleRecord, spec: ModuleSpec | None
    ) -> ModuleSpec:
        """Return `spec` if its file is the client's and is unchanged: it cannot be reloaded."""
        if spec and (actual := read_module(spec)) and actual.content == expected.content:
            loaded_digest = self._compiled_digests.setdefault(str(spec.origin), actual.content)
            if loaded_digest == expected.content:
                return spec
        raise InputError(
            f"a worker's compiled module {name} is missing or differs from {expected.origin}; "
            "install the same file there and restart the worker"
        )


class _MemoryLoader(SourceLoader):
    """Compiles `source`. It bypasses .pyc files, which miss an edit within the same second."""

    def __init__(self, path: str, source: bytes) -> None:
        self._path, self._source = path, source

    def get_filename(self, name: str | None = None) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        return self._source if path == self._path else Path(path).read_bytes()

    def get_resource_reader(self, name: str) -> Any:
        return SourceFileLoader(name, self._path).get_resource_reader(name)


def _get_file_version(path: str) -> tuple[int, int] | None:
    """Exclude ctime, which changes whenever an installer hard-links the file elsewhere."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
