"""The user's modules that a run needs, captured on a Dask client for its workers.

A module is the user's unless it belongs to deltaspeech, the standard library or an installed
distribution. An installed package that subclasses one of deltaspeech's classes is the user's too.
"""

import ast
import hashlib
import inspect
import io
import os
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from deltaspeech.runtime.sources import find_imports

_PROCESS_TOKEN = uuid.uuid4().hex


class ModuleRecord(NamedTuple):
    origin: str | None  # None for a namespace package
    search_path: list[str] | None  # None unless it is a package
    content: bytes  # the source, or the SHA-256 of a compiled module

    @property
    def is_compiled(self) -> bool:
        return self.origin is not None and not self.origin.endswith(".py")


class Snapshot(NamedTuple):
    version: str | None  # unique to a run and its set of modules; None if it has no user code
    process_id: str
    directory: str
    modules: dict[str, ModuleRecord]


class CodeCollector:
    """Pickles one run's values, and keeps a `snapshot` of the user's modules that they need."""

    def __init__(self) -> None:
        self.snapshot = Snapshot(None, get_process_id(), os.getcwd(), {})
        self._visited: set[str] = set()
        self._installed_packages: set[str] = set()
        # Read now, because the user may edit a file before its first use in the run.
        self._records = {
            name: read_module(spec)
            for name, module in sys.modules.copy().items()
            if (spec := _get_spec(module)) and self._is_user_module(name, spec)
        }

    def serialize(self, value: Any) -> bytes:
        """Return `value` pickled, and add the modules of its classes and functions."""
        stream = io.BytesIO()
        _ReportingPickler(stream, self._add_definition).dump(value)
        return stream.getvalue()

    def _add_definition(self, definition: type | FunctionType | ModuleType) -> None:
        name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
        for base in getattr(definition, "__mro__", ()):
            if get_package(name) != "deltaspeech" == get_package(base.__module__):
                self._installed_packages.add(get_package(name))
        if name == "__main__":  # It is pickled by value, but its functions may import modules.
            self._update_snapshot({})
        elif name and name not in self._visited:
            self._add_module(name)

    def _add_module(self, root_name: str) -> None:
        """Add a module and, transitively, the user's modules that it imports."""
        records, names = {}, [root_name]
        for name in names:
            if name in self._visited or not (spec := self._resolve_user_module(name)):
                continue
            self._visited.add(name)
            if record := self._records.get(name) or read_module(spec):
                records[name] = record
                names.append(name.rpartition(".")[0] or name)
                names.extend(_list_imports(record, spec.parent or ""))
        if records:
            self._update_snapshot(records)

    def _update_snapshot(self, records: dict[str, ModuleRecord]) -> None:
        if records or self.snapshot.version is None:
            modules = self.snapshot.modules | records
            self.snapshot = self.snapshot._replace(version=uuid.uuid4().hex, modules=modules)

    def _resolve_user_module(self, name: str) -> ModuleSpec | None:
        """Return the spec of `name` if it is the user's, without importing it or its parents."""
        spec = _get_spec(sys.modules.get(name))
        if spec is None:
            parent_name, search_path = name.rpartition(".")[0], None
            if parent_name:
                parent = self._resolve_user_module(parent_name)
                if parent is None or not (search_path := parent.submodule_search_locations):
                    return None
            spec = find_module_spec(name, search_path)
        return spec if spec and self._is_user_module(name, spec) else None

    def _is_user_module(self, name: str, spec: ModuleSpec) -> bool:
        is_selected = get_package(name) in self._installed_packages
        return name != "__main__" and (is_selected or not is_library(name, spec))


class _ReportingPickler(cloudpickle.Pickler):
    """Passes each class, function and module that it pickles to `callback`."""

    def __init__(self, stream: io.BytesIO, callback: Callable[[Any], None]) -> None:
        super().__init__(stream)
        self._callback = callback

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            self._callback(value)
        return super().reducer_override(value)


def read_module(spec: ModuleSpec) -> ModuleRecord | None:
    """Return None if the module's file is unreadable."""
    locations = spec.submodule_search_locations
    record = ModuleRecord(spec.origin, None if locations is None else list(locations), b"")
    if spec.origin is None:
        return record
    try:
        content = spec.loader.get_data(spec.origin)  # type: ignore[union-attr]
    except OSError, AttributeError:
        return None
    if record.is_compiled:
        content = hashlib.sha256(content).digest()
    return record._replace(content=content)


def _list_imports(record: ModuleRecord, parent: str) -> list[str]:
    # Invalid code raises on the worker if it is ever imported.
    names: list[str] = []
    if not record.is_compiled:
        with suppress(SyntaxError, ImportError):
            names.extend(find_imports(ast.parse(record.content).body, parent))
    return names


def find_module_spec(name: str, search_path: Sequence[str] | None) -> ModuleSpec | None:
    """Return the spec that Python would import if no snapshot were active."""
    finders = (item for item in sys.meta_path if get_package(item.__module__) != "deltaspeech")
    specs = (finder.find_spec(name, search_path) for finder in finders)
    try:
        return next(filter(None, specs), None)
    except KeyError, ModuleNotFoundError:
        # Python builds a nested namespace package's spec only if its parent is loaded.
        spec = ModuleSpec(name, None)
        basename = name.rpartition(".")[2]
        spec.submodule_search_locations = [
            os.path.join(path, basename) for path in search_path or ()
        ]
        return spec


def _get_spec(module: Any) -> ModuleSpec | None:
    """Return `module.__spec__` without calling a lazy module's attribute hooks."""
    spec = inspect.getattr_static(module, "__spec__", None)
    return spec if isinstance(spec, ModuleSpec) else None


def is_library(name: str, spec: ModuleSpec) -> bool:
    """Return whether a module belongs to deltaspeech, Python or an installed distribution."""
    package = get_package(name)
    if package == "deltaspeech" or package in sys.stdlib_module_names:
        return True
    if {"site-packages", "dist-packages"} & set(str(spec.origin).split(os.sep)):
        return True
    locations = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    depth = spec.name.count(".") + 1
    roots = (os.path.join(location, *[os.pardir] * depth) for location in locations)
    return all(_is_installation_directory(os.path.normpath(root)) for root in roots)


@cache
def _is_installation_directory(directory: str) -> bool:
    """Return whether this entry of `sys.path` holds installed distributions."""
    return any(Path(directory).glob("*.dist-info"))


def get_package(module_name: str) -> str:
    return str(module_name).partition(".")[0]


def get_process_id() -> str:
    """Return an id that differs across machines and across forks."""
    return f"{_PROCESS_TOKEN}-{os.getpid()}"
