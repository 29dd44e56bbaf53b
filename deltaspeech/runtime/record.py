"""A folder's record of the files that deltaspeech wrote there, known by their contents."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike, partial_for, sync
from deltaspeech.runtime.inputs import file_version

RECORD = ".deltaspeech-outputs.json"
# Keys are sorted, so a record that lists dirty files starts like this, and no other is parsed.
_DIRTY_PREFIX = b'{"dirty":'


class Origin(NamedTuple):
    kind: str  # of the set that the file belongs to
    settings: str


# By a file's path below the folder, then by the digest of what it may hold.
Record = dict[str, dict[str, Origin]]


def content_digest(path: PathLike) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def text_digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def read_record(folder: Path) -> Record:
    """Read a folder's record. A damaged one is empty, and paths outside the folder are dropped."""
    try:
        return {
            name: {digest: Origin(*origin) for digest, origin in contents.items()}
            for name, contents in read_object(folder / RECORD).get("files", {}).items()
            if not os.path.isabs(name) and ".." not in name.replace(os.sep, "/").split("/")
        }
    except AttributeError, TypeError:
        return {}


def write_record(folder: Path, record: Record, dirty_names: Collection[str] = ()) -> None:
    """Write the record. `dirty_names` are the files of a set whose replacement has not finished."""
    content: dict[str, Any] = {"version": 1, "files": record}
    if dirty_names:
        content["dirty"] = sorted(dirty_names)
    partial = partial_for(folder / RECORD)
    try:
        partial.write_text(json.dumps(content, sort_keys=True) + "\n")
        sync([partial])
        with suppress(PermissionError):  # In a folder like /tmp, the record may be another user's.
            os.replace(partial, folder / RECORD)
    finally:
        partial.unlink(missing_ok=True)


def read_dirty_names(record_path: PathLike) -> frozenset[str]:
    """Return the `dirty_names` that a record was written with."""
    try:
        return _read_dirty_names(os.fspath(record_path), file_version(record_path))
    except OSError:
        return frozenset()


@lru_cache(maxsize=64)
def _read_dirty_names(record_path: str, version: tuple[int, ...]) -> frozenset[str]:
    if not os.path.isfile(record_path):
        return frozenset()
    with open(record_path, "rb") as file:
        if file.read(len(_DIRTY_PREFIX)) != _DIRTY_PREFIX:
            return frozenset()
    names = read_object(Path(record_path)).get("dirty")
    return frozenset(map(str, names if isinstance(names, list) else ()))


def check_committed(path: PathLike) -> None:
    """Raise `InputError` if `path` belongs to a set of outputs that is only partly replaced."""
    target = os.path.realpath(path) if os.path.islink(path) else os.path.abspath(path)
    directory, name = os.path.split(target)
    for record_path, prefix in _list_enclosing_records(directory):
        if os.access(record_path, os.F_OK) and prefix + name in read_dirty_names(record_path):
            raise InputError(
                f"the run that writes to {os.path.dirname(record_path)} was interrupted or has "
                "not finished, so old and new files may be mixed; repeat that run"
            )


@lru_cache(maxsize=4096)
def _list_enclosing_records(directory: str) -> list[tuple[str, str]]:
    """List the records that may cover `directory`, each with the prefix of its files' names."""
    resolved = Path(directory).resolve()
    return [
        (str(root / RECORD), "".join(f"{part}/" for part in resolved.relative_to(root).parts))
        for root in (resolved, *resolved.parents)
    ]


def read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if the file holds anything else."""
    try:
        found = json.loads(path.read_bytes()) if path.is_file() else {}
    except OSError, ValueError, RecursionError:
        return {}
    return found if isinstance(found, dict) else {}


def written_with(last: Path, paths: Iterable[Path]) -> list[Path]:
    """Select the `paths` that the run which wrote `last` put in place, judging by their times.

    This is for folders without a record. A run writes all its files and then renames them, so each
    was modified no later than `last` was, and had its status changed no earlier.
    """
    time = last.stat().st_mtime_ns
    found = ((path, path.stat()) for path in paths if path.is_file())
    return [path for path, status in found if status.st_mtime_ns <= time <= status.st_ctime_ns]
