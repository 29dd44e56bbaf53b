"""Reading a feature file of any format, chosen by its extension."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.formats.htk import read_htk
from deltaspeech.formats.kaldi import RANGED, read_archive, read_entry
from deltaspeech.formats.names import format_of
from deltaspeech.formats.npy import npz_names, read_npy, read_npz
from deltaspeech.formats.stored import Stored
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import reading
from deltaspeech.runtime.record import check_committed

Entry = int | str | None

_BAD_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def read_features(path: PathLike) -> np.ndarray:
    """Return the (T, D) matrix of an npy or HTK file, of ``a.ark:OFFSET``, or of ``a.npz:NAME``."""
    return read_stored(*split_location(os.fspath(path))).values


def split_location(written: str) -> tuple[str, Entry]:
    """Split ``a.ark:17``, ``a.ark:17[0:99]`` or ``a.npz:name`` into the file and the entry."""
    if match := re.fullmatch(rf"(.*\.ark):(([0-9]{{1,18}})|{RANGED.pattern})", written, re.I):
        return match[1], int(match[3]) if match[3] else match[2]
    if match := re.fullmatch(r"(.*?\.npz):(.+)", written, re.IGNORECASE):
        return match[1], match[2]
    return written, None


def read_feature_archive(path: PathLike) -> dict[str, np.ndarray]:
    """Return the matrices of an ark or npz file, by name."""
    return {name: values for name, _, values in archive_entries(path)}


def check_feature_sets(paths: Iterable[PathLike]) -> None:
    """Raise `InputError` if a feature file among `paths` belongs to a partly replaced set."""
    for path in filter(format_of, dict.fromkeys(paths)):
        try:
            check_committed(path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def read_stored(path: PathLike, entry: Entry = None) -> Stored:
    """Read one matrix with its header. An archive that holds only one needs no `entry`."""
    kind = format_of(path)
    if kind in ("ark", "npz") and entry is None:
        found = [each for _, each in zip(range(2), archive_entries(path))]
        if len(found) > 1:
            raise InputError(
                f"{path}: holds several matrices; name one, as in {path}:{found[0][1]}"
            )
        return Stored(found[0][2])
    with _reading(path, entry):
        if kind == "npz":
            return Stored(read_npz(path, str(entry)))
        with open(path, "rb") as file:
            if kind == "ark":
                return Stored(read_entry(file, entry or 0))
            return Stored(read_npy(file)) if kind == "npy" else read_htk(file)


def archive_entries(path: PathLike) -> Iterator[tuple[str, int | str, np.ndarray]]:
    """Yield (name, entry, matrix) for each matrix of an archive. An empty one is refused."""
    with _reading(path), open(path, "rb") as file:
        entries: Iterator[tuple[str, int | str, np.ndarray]] = read_archive(file)
        if format_of(path) == "npz":
            entries = ((name, name, read_npz(path, name)) for name in npz_names(path))
        names = set()
        for each in entries:
            if each[0] in names:
                raise InputError(f"has two matrices called {each[0]!r}")
            names.add(each[0])
            yield each
        if not names:
            raise InputError("holds no matrices")


@contextmanager
def _reading(path: PathLike, entry: Entry = None) -> Iterator[None]:
    """Refuse a file of a partly replaced set, and prefix any error with the file's name."""
    name = f"{path}" if entry is None else f"{path}:{entry}"
    with reading(path, "a feature file", name):
        check_committed(path)
        try:
            yield
        except _BAD_ZIP as error:
            raise InputError(f"damaged, or not an npz file ({error})") from None
