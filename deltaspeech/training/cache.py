"""Stages of a run: calls whose results are shared, and kept on disk so that a run can resume.

A stage is a function and its arguments. Its key is a digest of those, of the function's
code and of the versions of the libraries that this code imports, so a stage is repeated only when
something that it depends on has changed. An argument may be another stage, which then stands for
its result and runs only if this one has to.
"""

import hashlib
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from importlib import metadata
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.recognizer.model_file import read_tree, write_tree
from deltaspeech.runtime.inputs import file_version
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.scratch import sweep
from deltaspeech.runtime.sources import find_imported_modules, source_digest


class Unkeyed(NamedTuple):
    """An argument that cannot change a stage's result, such as the workers that compute it."""

    value: Any


class _Result(NamedTuple):
    value: Any
    seconds: dict[str, float]  # by key, for the stage and each that it needed


@dataclass(eq=False)
class Stage[Value]:
    cache: Cache
    key: str
    title: str | None  # a stage with a title is announced when it runs, and its result is stored
    function: Callable[..., Value]
    arguments: tuple[Any, ...]
    is_ours: bool  # a user's model may have changed unseen, so what rests on it is never stored
    _result: _Result | None = None

    def get(self) -> Value:
        return self._finished().value

    def seconds(self) -> float:
        """How long the stored stages behind this one took, with all that they needed, when run.

        Steps after the last stored stage are left out, so that a resumed run reports the same.
        """
        return sum(self._stored_seconds().values())

    def _stored_seconds(self) -> dict[str, float]:
        if self.title is not None:
            return self._finished().seconds
        needed = (each._stored_seconds() for each in self.arguments if isinstance(each, Stage))
        return {key: value for seconds in needed for key, value in seconds.items()}

    def item(self, index: int) -> Stage[Any]:
        """The stage for one item of this stage's result."""
        return self.cache.shared(getitem, self, index)

    def _finished(self) -> _Result:
        if self._result is None:
            is_stored = self.title is not None and self.is_ours
            self._result = self.cache.read(self.key) if is_stored else None
            if self._result is None:
                self._result = self._run()
                if is_stored:
                    self.cache.write(self.key, self._result)
        return self._result

    def _run(self) -> _Result:
        values, seconds = [], dict[str, float]()
        for argument in self.arguments:
            if isinstance(argument, Stage):
                seconds |= argument._finished().seconds
                argument = argument.get()
            values.append(argument.value if isinstance(argument, Unkeyed) else argument)
        if self.title:
            log.info("%s", self.title)
        start = time.perf_counter()
        value = self.function(*values)
        return _Result(value, seconds | {self.key: time.perf_counter() - start})


@dataclass
class Cache:
    """Makes stages, and gives equal ones the same result. Without a folder, nothing is on disk."""

    folder: Path | None = None
    _stages: WeakValueDictionary[str, Stage] = field(default_factory=WeakValueDictionary)
    _results: dict[str, _Result] = field(default_factory=dict)  # in place of a folder

    def stored[Value](
        self, title: str | None, function: Callable[..., Value], *arguments: Any
    ) -> Stage[Value]:
        """A stage whose result is small, and is made of what a model file can hold."""
        key = digest(*map(fingerprint, (function, *arguments)))
        is_ours = all(map(_is_ours, arguments))
        return self._stages.setdefault(key, Stage(self, key, title, function, arguments, is_ours))

    def shared[Value](self, function: Callable[..., Value], *arguments: Any) -> Stage[Value]:
        """A stage whose result lasts only while the stage is in use, such as shards of features."""
        return self.stored(None, function, *arguments)

    def read(self, key: str) -> _Result | None:
        if self.folder and (path := self.folder / f"{key}.stage").exists():
            try:
                return _Result(*read_tree(path))
            except InputError as error:
                log.warning("%s; doing that stage again", error)
        return self._results.get(key)

    def write(self, key: str, result: _Result) -> None:
        if self.folder:
            write_tree(self.folder / f"{key}.stage", tuple(result))
        else:
            self._results[key] = result

    def clear(self) -> None:
        if self.folder and self.folder.is_dir():
            for path in self.folder.glob("[0-9a-f]" * 32 + ".stage"):
                path.unlink(missing_ok=True)
            sweep(self.folder)
            with suppress(OSError):  # Another run is using it, or it holds a user's files.
                self.folder.rmdir()


def digest(*values: Any) -> str:
    """A digest of values whose repr says everything about them."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def fingerprint(value: Any) -> Any:
    """What stands for an argument in a key. Containers must not hide arrays or stages."""
    if isinstance(value, Stage):
        return value.key
    if isinstance(value, Unkeyed):
        return None
    if isinstance(value, Corpus):
        return _corpus_digest(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if callable(value):
        module = value.__module__
        return module, value.__qualname__, _is_package(module) and _fingerprint_code(module)
    if is_dataclass(value):
        return [fingerprint(getattr(value, each.name)) for each in fields(value)]
    return value


@cache
def _fingerprint_code(module: str) -> str:
    """Return a digest of a module's source, and of the Python and the libraries that run it."""
    imported = {
        name for source in find_imported_modules(module).values() for name in source.libraries
    }
    versions = [(name, _get_version(name)) for name in sorted(imported - sys.stdlib_module_names)]
    return digest(source_digest(module), sys.version_info[:3], versions)


@cache
def _get_version(library: str) -> str | None:
    """Return the installed version of `library`, or None for an extra that is not installed."""
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _is_package(module: str) -> bool:
    return module.startswith("deltaspeech.")


def _is_ours(argument: Any) -> bool:
    if isinstance(argument, Stage):
        return argument.is_ours
    return not isinstance(argument, type) or _is_package(argument.__module__)


def _corpus_digest(utterances: Iterable[Utterance]) -> str:
    """The digest changes with any label, and whenever an audio file is rewritten."""

    def stamp(path: Path) -> tuple[int, ...] | None:
        try:
            return file_version(path)
        except OSError, ValueError:
            return None

    return digest(sorted(digest(each, stamp(each.path)) for each in utterances))
