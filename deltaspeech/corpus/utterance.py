"""One recording, or a stretch of one, with what is known about it."""

from __future__ import annotations  # `inspect.signature` would evaluate the lazy imports.

import math
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.formats.names import format_of
from deltaspeech.frontend.audio import read_audio
from deltaspeech.runtime.files import PathLike

if TYPE_CHECKING:
    from deltaspeech.frontend.distortion import Distortion

# Whitespace, control characters, bytes that are not text, and the escape character itself.
_UNSAFE = re.compile(r"[\s%\x00-\x1f\x7f\udc80-\udcff]")
_ROOT = re.compile(r"(?:[A-Za-z]:)?/+")


@dataclass(frozen=True)
class Utterance:
    """`text` and `speaker` are None where unknown. `start` and `end` are seconds into the file.

    `path` holds audio, or features computed elsewhere. `entry` finds them in an archive: a byte
    offset into a Kaldi ark, or a name in an npz. `channel` counts from 0; None averages them all.
    `distortion` alters the audio as it is read, as `--noise` and `augment` do.
    """

    id: str
    path: Path
    text: str | None = None
    speaker: str | None = None
    start: float = 0.0
    end: float | None = None
    entry: int | str | None = None
    channel: int | None = None
    distortion: Distortion | None = None
    recording: str | None = field(default=None, compare=False)  # its name in a Kaldi `segments`

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or self.id.split() != [self.id]:
            raise InputError(f"{self.path}: its id must be text without spaces, not {self.id!r}")
        if not isinstance(self.path, Path):
            object.__setattr__(self, "path", Path(self.path))

    @property
    def words(self) -> tuple[str, ...]:
        return tuple((self.text or "").split())

    @property
    def is_features(self) -> bool:
        return format_of(self.path) is not None

    @property
    def is_copy(self) -> bool:
        """Whether `augment` made it from the utterance of the same id."""
        return self.distortion is not None and self.distortion.is_copy

    @property
    def stretch(self) -> tuple[float, float | None, int | None]:
        """The start, end and channel, as `read_audio` takes them after the path."""
        return self.start, self.end, self.channel

    @property
    def source(self) -> str:
        """The path, with the entry if it is an archive."""
        return str(self.path) if self.entry is None else f"{self.path}:{self.entry}"

    def read(self) -> tuple[np.ndarray, int]:
        """Return the (samples, rate) of its audio, with its distortion."""
        samples, rate = read_audio(self.path, *self.stretch)
        return self.distortion.apply(samples, rate) if self.distortion else samples, rate


class Found(NamedTuple):
    """The utterances that a reader found. `strays` are recordings that it left out."""

    layout: str
    utterances: list[Utterance]
    strays: tuple[str, ...] = ()


def as_seconds(text: str, name: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise InputError(f"{name} must be a time in seconds such as 1.25, not {text[:40]!r}")
    return seconds


def check_stretch(start: float, end: float | None) -> None:
    if end is not None and end <= start:
        raise InputError(f"it ends at {end:g} s, which is not after its start at {start:g} s")


def escape_id(name: str) -> str:
    """Return a name with its whitespace percent-encoded. Different names stay different."""
    return _UNSAFE.sub(lambda match: quote(os.fsencode(match[0])), name)


def path_id(path: PathLike) -> str:
    """Return a recording's id: its path as given, without the extension.

    No other file affects it.
    """
    return escape_id(os.path.splitext(PurePath(path).as_posix())[0])


def relative_ids(ids: Iterable[str]) -> dict[str, str]:
    """Map each id to its name in reports and output files. Different ids stay different.

    Those that are absolute paths lose the folder that they have in common.
    """
    names = {each: each for each in ids}
    rooted = {e: e[root.end() :] for e in names if (root := _ROOT.match(e.replace("\\", "/")))}
    rooted = {each: posixpath.normpath(path.replace("\\", "/")) for each, path in rooted.items()}
    common = posixpath.commonpath([*map(posixpath.dirname, rooted.values())]) if rooted else ""
    taken = names.keys() - rooted.keys()
    for each, path in rooted.items():
        name = stem = path.removeprefix(f"{common}/")
        copies = 1
        while name in taken:
            name = f"{stem}-{(copies := copies + 1)}"
        taken.add(name)
        names[each] = name
    return names
