"""Telling from a path how its corpus is laid out."""

import os
from pathlib import Path

from deltaspeech.corpus.folders import is_audio, recording_files
from deltaspeech.corpus.kaldi import SCRIPTS, read_kaldi
from deltaspeech.corpus.manifest import read_manifest
from deltaspeech.corpus.mlf import read_mlf
from deltaspeech.corpus.nist import NIST_SUFFIXES
from deltaspeech.corpus.path_labels import read_pattern
from deltaspeech.corpus.sidecars import find_adjacent_transcripts, read_sidecars
from deltaspeech.corpus.sphinx import PROMPTS, read_festvox, read_sphinx
from deltaspeech.corpus.subtitles import SUBTITLE_SUFFIXES
from deltaspeech.corpus.tiers import TierSelection
from deltaspeech.corpus.transcript_lists import CHAPTER_SUFFIX, read_librispeech
from deltaspeech.corpus.transcript_search import read_tree
from deltaspeech.corpus.transcripts import EXPORT_ADVICE
from deltaspeech.corpus.unread_transcripts import UNREAD_SUFFIXES
from deltaspeech.corpus.utterance import Found, Utterance, escape_id, path_id
from deltaspeech.errors import InputError
from deltaspeech.formats.features import archive_entries
from deltaspeech.formats.names import format_of

_SIDECAR_SUFFIXES = (".textgrid", *SUBTITLE_SUFFIXES, *NIST_SUFFIXES)
_LISTS = (
    *(".csv", ".tsv", ".txt", ".jsonl", ".json", ".scp", ".fileids", ".transcription", ".data"),
    *(".mlf", *_SIDECAR_SUFFIXES),
)
# These are read after their recordings are sought, so a wrong name must be reported first.
_PATHLESS = (".fileids", ".transcription", CHAPTER_SUFFIX, ".mlf", *_SIDECAR_SUFFIXES)


def read_layout(source: Path, pattern: str | None, selection: TierSelection) -> Found:
    """Read the corpus at a path with the reader that its kind, name and contents call for."""
    if os.path.isdir(source):
        if pattern:
            return read_pattern(source, pattern)
        if not (lists := _lists_in(source)):
            return read_tree(source, selection)
        return read_sphinx(lists) if lists[1:] else read_layout(lists[0], None, selection)
    suffix = source.suffix.lower()
    if is_audio(source.name) or format_of(source) in ("npy", "htk"):
        return Found("one file", [Utterance(path_id(source), source)])
    if format_of(source):
        entries = archive_entries(source)
        found = [Utterance(escape_id(name), source, entry=entry) for name, entry, _ in entries]
        return Found("an archive of features", found)
    if suffix == ".scp":
        return read_kaldi(source)
    if source.name.lower().endswith(_PATHLESS) and not os.path.exists(source):
        raise InputError(f"{source}: No such file or directory")
    if suffix in (".fileids", ".transcription"):
        return read_sphinx([source.with_suffix(".fileids")])
    if source.name == PROMPTS:
        return read_festvox(source)
    if suffix in _SIDECAR_SUFFIXES:
        return _read_one_sidecar(source, selection)
    if source.name.lower().endswith((CHAPTER_SUFFIX, ".mlf")):
        return _read_with_recordings(source)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{source}: is a spreadsheet; save it as CSV UTF-8")
    try:
        return read_manifest(source)
    except InputError as error:
        if suffix in _LISTS or not os.path.isfile(source):
            raise
        if suffix in UNREAD_SUFFIXES:
            raise InputError(f"{source}: {suffix} files are not read; {EXPORT_ADVICE}") from None
        raise InputError(
            f"{error}\nIt was read as a table. Audio and features are known by their extension, "
            "such as .wav, .npy, .htk or .ark"
        ) from None


def _read_one_sidecar(source: Path, selection: TierSelection) -> Found:
    """Read the timed transcript `source` with the recording of the same name beside it."""
    transcripts = find_adjacent_transcripts(recording_files(source.parent), [source.name])
    if not transcripts:
        raise InputError(f"{source}: no recording of the same name is beside it")
    return read_sidecars(source.parent, list(transcripts)[:1], transcripts, selection)


def _read_with_recordings(source: Path) -> Found:
    """Read transcripts that give no paths, and find their recordings under the same folder."""
    folder, suffix = source.parent, source.suffix.lower()
    names = recording_files(folder)
    if suffix == ".mlf":
        layout, utterances, _ = read_mlf(source, folder, names)
    else:
        layout, utterances, _ = read_librispeech(folder, names, [source.name])
    if not (listed := [each for each in utterances if each.text]):
        raise InputError(f"{source}: transcribes none of the recordings under {folder}")
    return Found(layout, listed, tuple(str(each.path) for each in utterances if not each.text))


def lists_utterances(path: Path) -> bool:
    """Test whether the path gives its utterances ids, as a recording or a tree of them does not."""
    if os.path.isdir(path):
        return bool(_lists_in(path))
    return path.suffix.lower() in _LISTS or format_of(path) in ("ark", "npz")


def _lists_in(folder: Path) -> list[Path]:
    """Find the folder's utterance lists: one for Kaldi or Festvox, or all of Sphinx's."""
    for name in (*SCRIPTS, f"etc/{PROMPTS}"):
        if os.path.exists(folder / name):
            return [folder / name]
    return sorted(folder.glob("etc/[!.]*.fileids"))
