"""Temporary files and folders, named after their process so that a killed run's can be removed."""

import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_NAME = re.compile(r"\.deltaspeech-([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{12}\.partial")
_STALE_SECONDS = 7 * 24 * 3600  # for those of other machines, whose processes we cannot see


def partial_name() -> str:
    return f".deltaspeech-{_machine()}-{os.getpid()}-{os.urandom(6).hex()}.partial"


def sweep(folder: Path) -> None:
    """Remove what dead processes left in a folder."""
    with suppress(OSError):
        for match in filter(None, map(_NAME.fullmatch, os.listdir(folder))):
            path = folder / match[0]
            with suppress(OSError):  # Another user's, or another run is removing it.
                if _is_abandoned(path, match[1], int(match[2])):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def scratch_folder(parent: Path, mode: int = 0o700) -> Iterator[Path]:
    """Yield a new folder in `parent`, which is removed when the block ends."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    folder = parent.absolute() / partial_name()
    try:
        folder.mkdir(mode)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def scratch_root() -> Path | None:
    """Return $TMPDIR, or else a temporary folder of the system, on a disk if possible."""
    try:
        usual = tempfile.gettempdir()
    except FileNotFoundError:  # No folder is writable.
        return None
    if "TMPDIR" not in os.environ and _is_in_memory(usual):
        for other in "/var/tmp", os.path.expanduser("~/.cache"):
            if os.access(other, os.W_OK) and not _is_in_memory(other):
                return Path(other)
    return Path(usual)


def _is_in_memory(folder: str) -> bool:
    mounts = Path("/proc/self/mountinfo")
    if not mounts.exists():
        return False
    device = os.stat(folder).st_dev
    line = rb"^\d+ \d+ %d:%d .* - (tmpfs|ramfs) " % (os.major(device), os.minor(device))
    return bool(re.search(line, mounts.read_bytes(), re.MULTILINE))


@cache
def _machine() -> str:
    """Return an id shared by processes that can see each other, which containers cannot."""
    space = "/proc/self/ns/pid"
    host = os.uname().nodename if os.name == "posix" else ""
    return f"{zlib.crc32(os.fsencode(host + os.path.realpath(space).rpartition('/')[2])):08x}"


def _is_abandoned(path: Path, machine: str, process: int) -> bool:
    if machine != _machine() or os.name != "posix":
        return time.time() - path.lstat().st_mtime > _STALE_SECONDS
    try:
        os.kill(process, 0)  # Signal 0 only asks whether it exists.
    except ProcessLookupError:
        return True
    return False
