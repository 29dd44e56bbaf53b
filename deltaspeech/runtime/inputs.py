"""Opening the files that a command reads, with clear errors, and noting which they are."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike

# Within `noting_inputs`: the files that have been read, in order.
_inputs: ContextVar[dict[str, None] | None] = ContextVar("inputs", default=None)


@contextmanager
def noting_inputs() -> Iterator[Iterable[str]]:
    """Yield a collection that gains the path of each file that the block reads."""
    token = _inputs.set(found := dict[str, None]())
    try:
        yield found
    finally:
        _inputs.reset(token)


def note_inputs(paths: Iterable[PathLike]) -> None:
    """Keep the running command from replacing these files."""
    noted_inputs().update(dict.fromkeys(os.fspath(path) for path in paths))


def noted_inputs() -> dict[str, None]:
    found = _inputs.get()
    return {} if found is None else found


@contextmanager
def located(path: Path, folder: Path) -> Iterator[Path]:
    """Yield `path` as seen from `folder`, for a worker elsewhere.

    Errors name it as it was given.
    """
    whole = folder / path
    try:
        yield whole
    except InputError as error:
        raise InputError(str(error).replace(str(whole), str(path))) from None


@contextmanager
def reading(path: PathLike, expected: str, name: str = "") -> Iterator[None]:
    """Refuse all but an ordinary file, and report any fault in the block under the file's name."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"is a folder, pipe or device, where {expected} is expected")
        yield
    except OSError as error:
        raise InputError(f"{name or path}: {error.strerror or error}") from None
    except ValueError as error:
        raise InputError(f"{name or path}: {error}") from None


def file_version(path: PathLike) -> tuple[int, ...]:
    """Return a cache key that changes whenever the file is edited or replaced."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_text(path: PathLike) -> str:
    """Read a user's UTF-8 file, with or without a byte-order mark, and with any line ending."""
    note_inputs([path])
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def bundled(folder: str) -> Path:
    """Return the `recipes` or `data` folder of an installed package or a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "bundled" / folder
    return installed if installed.is_dir() else package.parent / folder
