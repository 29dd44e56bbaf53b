"""Finding the transcripts in a tree of recordings. Folder names are words only if it has none."""

import os
import posixpath
from dataclasses import replace
from pathlib import Path

from deltaspeech.corpus.folders import recordings_among, visible_files
from deltaspeech.corpus.manifest import read_manifest
from deltaspeech.corpus.mlf import read_mlf
from deltaspeech.corpus.path_labels import read_word_folders
from deltaspeech.corpus.problems import some
from deltaspeech.corpus.sidecars import (
    Candidates,
    find_adjacent_transcripts,
    find_parallel_transcripts,
    is_timed_file,
    read_sidecars,
)
from deltaspeech.corpus.tiers import TierSelection
from deltaspeech.corpus.transcript_lists import CHAPTER_SUFFIX, read_librispeech
from deltaspeech.corpus.unread_transcripts import (
    PATTERN_ADVICE,
    check_unread_formats,
    find_transcript_candidates,
)
from deltaspeech.corpus.utterance import Found, Utterance, escape_id
from deltaspeech.errors import InputError
from deltaspeech.runtime.progress import log

_METADATA = ("metadata.csv", "metadata.jsonl")
_COMMON_VOICE = ("train.tsv", "dev.tsv", "test.tsv", "validated.tsv", "other.tsv")


def read_tree(folder: Path, selection: TierSelection) -> Found:
    """Read a folder of recordings with the first kind of transcripts that it is found to have."""
    files = visible_files(folder)
    names = recordings_among(folder, files)
    others = sorted(set(files).difference(names))
    if chapters := [file for file in others if file.lower().endswith(CHAPTER_SUFFIX)]:
        return read_librispeech(folder, names, chapters)
    transcripts = find_adjacent_transcripts(names, others)
    # A manifest or an MLF lists the whole corpus, so it has priority over timed files beside it.
    has_labels = any(not is_timed_file(candidates[0][1]) for candidates in transcripts.values())
    if has_labels:
        return _read_matched(folder, names, others, transcripts, selection)
    suspects = find_transcript_candidates(folder, names, others)
    metadata = [file for file in suspects if posixpath.basename(file).lower() in _METADATA]
    if metadata and len(metadata) == len(set(map(posixpath.dirname, metadata))):
        found = _read_metadata(folder, names, metadata)
        if any(each.text for each in found.utterances):
            return found
    lists = [file for file in suspects if file in _COMMON_VOICE and (folder / "clips").is_dir()]
    if len(lists) == 1:
        return read_manifest(folder / lists[0])
    if len(mlfs := [file for file in others if file.lower().endswith(".mlf")]) == 1:
        return read_mlf(folder / mlfs[0], folder, names)
    if transcripts := transcripts or find_parallel_transcripts(names, others):
        return _read_matched(folder, names, others, transcripts, selection)
    check_unread_formats(folder, names, others)
    if suspects:
        advice = (
            f"{folder}: transcripts seem to be in {some(lists or suspects)}; give one such file as "
            "the corpus if it is a manifest or an MLF, or else list them in a CSV headed path,text"
        )
        if any(name.count("/") == 1 for name in names):
            raise InputError(f"{advice}. {PATTERN_ADVICE}")
        log.warning(advice)
    return read_word_folders(folder, names)


def _read_matched(
    directory: Path,
    names: list[str],
    files: list[str],
    transcripts: dict[str, Candidates],
    selection: TierSelection,
) -> Found:
    check_unread_formats(directory, [name for name in names if name not in transcripts], files)
    return read_sidecars(directory, names, transcripts, selection)


def _read_metadata(folder: Path, names: list[str], manifests: list[str]) -> Found:
    """Read LJSpeech, or an audiofolder, which may have a manifest in each split's folder."""
    utterances: list[Utterance] = []
    for manifest in manifests:
        prefix = escape_id(manifest[: manifest.rfind("/") + 1])
        listed = read_manifest(folder / manifest).utterances
        utterances += [replace(each, id=prefix + each.id) for each in listed]
    used, root = {os.path.abspath(each.path) for each in utterances}, os.path.abspath(folder)
    strays = tuple(name for name in names if os.path.normpath(f"{root}/{name}") not in used)
    return Found(f"listed in {' + '.join(manifests)}", utterances, strays)
