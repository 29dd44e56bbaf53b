"""Finding the recordings under a folder."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path

from deltaspeech.errors import InputError
from deltaspeech.formats.names import format_of
from deltaspeech.runtime.inputs import file_version

_SUFFIXES = (
    "wav wave flac ogg oga opus mp3 sph nist aif aiff aifc au caf w64 rf64 m4a mp4 aac wma webm "
    "mka amr 3gp shn wv1 wv2 m4b mp2 ac3 spx ape wv tta "
    "mov mkv avi m4v wmv asf flv mpg mpeg vob ts mts m2ts mxf ogv 3g2"
)
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


def is_audio(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES


def normalize_name(name: str) -> str:
    """Return `name` in NFC, in which file names are compared: macOS stores them in NFD."""
    return unicodedata.normalize("NFC", name)


def find_file(written: str, bases: list[Path]) -> Path:
    """Resolve a path against the first directory that has it, or the first if none has.

    Parameters
    ----------
    written
        An absolute or relative path. Each component matches in any Unicode normal form.
    bases
        The directories to search.
    """
    if written.isascii() and (len(bases) == 1 or os.path.isabs(written)):
        return bases[0] / written
    for base in bases:
        if path := _find_equivalent_path(base / written):
            return path
    return bases[0] / written


def _find_equivalent_path(path: Path) -> Path | None:
    """Return the existing path that equals `path` in NFC, preferring `path` itself."""
    if os.path.exists(path):
        return path
    if str(path).isascii() or path.parent == path:
        return None
    if not (parent := _find_equivalent_path(path.parent)):
        return None
    if os.path.exists(parent / path.name):
        return parent / path.name
    try:
        names = _index_directory(parent, file_version(parent))
    except OSError:
        return None
    name = names.get(normalize_name(path.name))
    return parent / name if name else None


@lru_cache(maxsize=256)
def _index_directory(directory: Path, version: tuple[int, ...]) -> dict[str, str]:
    """Map the NFC form of each non-ASCII name to the name. `version` invalidates the cache."""
    return {normalize_name(name): name for name in os.listdir(directory) if not name.isascii()}


def audio_files(folder: Path) -> list[str]:
    """Return the audio under a folder, as sorted relative paths."""
    return recordings_among(folder, list(filter(is_audio, visible_files(folder))))


def audio_by_stem(folder: Path) -> dict[str, Path]:
    """Map the relative path of each audio file, in NFC and without its extension, to the file."""
    names = audio_files(folder)
    return {normalize_name(os.path.splitext(name)[0]): folder / name for name in names}


def recording_files(folder: Path) -> list[str]:
    """List the audio files under a folder or, if there are none, its npy and HTK files."""
    return recordings_among(folder, visible_files(folder))


def visible_files(folder: Path) -> list[str]:
    """Return the files under a folder, as sorted relative paths.

    Hidden files and folders are skipped.
    """
    found: list[str] = []

    def visit(directory: str, prefix: str, above: tuple[str, ...]) -> None:
        if (real := os.path.realpath(directory)) in above:  # A link back up the tree.
            return
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                if entry.is_dir():
                    visit(entry.path, f"{prefix}{entry.name}/", (*above, real))
                else:
                    found.append(prefix + entry.name)

    try:
        visit(str(folder), "", ())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    return sorted(found)


def recordings_among(folder: Path, files: list[str]) -> list[str]:
    """Select the audio files or, if there are none, the npy and HTK files."""
    names = list(filter(is_audio, files))
    if names := names or [name for name in files if format_of(name) in ("npy", "htk")]:
        return names
    raise InputError(f"{folder}: there are no audio files in this folder")
