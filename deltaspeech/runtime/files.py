"""Writing files whole or not at all."""

import ctypes
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

from deltaspeech.errors import InputError
from deltaspeech.runtime.scratch import partial_name, sweep

PathLike = str | os.PathLike[str]

_sweep_once = lru_cache(maxsize=4096)(sweep)  # A folder may get a million files.
_FEW = 16  # files; syncing one takes milliseconds, so for more the whole disk is synced at once

# Within `withheld`: its folder, and the temporary path of each file that is waiting to appear.
_group: ContextVar[tuple[Path, dict[Path, Path]] | None] = ContextVar("group", default=None)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without an error."""
    path = Path(path)
    check_writable(path)
    partial = partial_for(path)
    try:
        with writing(path):
            yield partial
            if (waiting := waiting_in(path)) is not None:
                waiting[path] = partial
            else:
                sync([partial])
                os.replace(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def withheld(folder: PathLike) -> Iterator[dict[Path, Path]]:
    """Delay what `atomic` writes under `folder`, so that the block can rename the files.

    Yields the temporary path of each file. They are removed if the block fails.
    """
    waiting: dict[Path, Path] = {}
    token = _group.set((Path(folder).absolute(), waiting))
    try:
        with writing(folder):
            yield waiting
    except BaseException:
        for partial in waiting.values():
            partial.unlink(missing_ok=True)
        raise
    finally:
        _group.reset(token)


def waiting_in(place: Path) -> dict[Path, Path] | None:
    """Return the delayed files of the running `withheld` block, if its folder holds `place`."""
    group = _group.get()
    if group and place.absolute().is_relative_to(group[0]):
        return None if ".." in place.absolute().parts[len(group[0].parts) :] else group[1]
    return None


def partial_for(path: Path) -> Path:
    """Return an unused name beside `path`, after making its folder and clearing stale files."""
    folder = path.parent
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    _sweep_once(folder)
    return folder / partial_name()


def sync(paths: Sequence[Path]) -> None:
    """Wait until the contents of these files, all on one disk, would survive a power cut."""
    at_once = len(paths) > _FEW and sys.platform == "linux"
    for path in paths[:1] if at_once else paths:
        descriptor = os.open(path, os.O_RDWR)
        try:
            if not at_once:
                os.fsync(descriptor)
            elif ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)


@contextmanager
def writing(place: PathLike) -> Iterator[None]:
    """Name the place in an error that names none, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(place)
        raise


@contextmanager
def exclusive(folder: PathLike) -> Iterator[None]:
    """Lock the folder against other runs, where the file system has locks."""
    if sys.platform == "win32" or not (os.path.isdir(folder) and os.access(folder, os.R_OK)):
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after the work, if a file could not be written there."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder, where a file is to be written")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: cannot be written, because {folder} is not a writable folder")
