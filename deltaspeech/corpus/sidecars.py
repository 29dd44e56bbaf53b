"""Corpora with a transcript file for each recording, of the same name."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from deltaspeech.corpus.folders import normalize_name
from deltaspeech.corpus.nist import NIST_SUFFIXES
from deltaspeech.corpus.path_labels import remove_word_speakers
from deltaspeech.corpus.problems import Faults
from deltaspeech.corpus.segments import create_utterances
from deltaspeech.corpus.subtitles import SUBTITLE_SUFFIXES
from deltaspeech.corpus.tiers import TierSelection, format_names
from deltaspeech.corpus.transcripts import read_transcript
from deltaspeech.corpus.utterance import Found, Utterance, path_id
from deltaspeech.errors import InputError

# In order of preference, where a recording has several transcripts.
_SUFFIXES = (
    *(".normalized.txt", ".txt", ".lab", ".textgrid", ".wrd", ".phn"),
    *SUBTITLE_SUFFIXES,
    *NIST_SUFFIXES,
)

# A recording's transcripts in order of preference, each with its tag: "en" for talk.en.vtt, or "".
Candidates = list[tuple[str, str]]


def find_adjacent_transcripts(names: list[str], files: list[str]) -> dict[str, Candidates]:
    """Map each recording to the transcripts of the same name in its own directory, if it has any.

    Parameters
    ----------
    names, files
        The relative paths of the recordings, and of the other files.
    """
    return _match_transcripts(names, files, str)


def find_parallel_transcripts(names: list[str], files: list[str]) -> dict[str, Candidates]:
    """Pair recordings and transcripts in parallel trees, as ``wav/a.wav`` with ``txt/a.txt``.

    Parameters
    ----------
    names, files
        The relative paths of the recordings, and of the other files.
    """
    if len({name.partition("/")[0] for name in names}) > 1:
        return {}
    matches = _match_transcripts(names, files, lambda path: path.split("/", 1)[-1])
    transcripts = {}
    for name, candidates in matches.items():
        # Subtitles, STM and CTM in another tree are read only if there is nothing else.
        preferred = [pair for pair in candidates if not is_timed_file(pair[1])] or candidates
        if len({os.path.dirname(file) for _, file in preferred}) == 1:
            transcripts[name] = preferred
    return transcripts


def is_timed_file(file: str) -> bool:
    """Test whether `file` is named as subtitles, an STM or a CTM are."""
    return file.lower().endswith(SUBTITLE_SUFFIXES + NIST_SUFFIXES)


def _match_transcripts(
    names: list[str], files: list[str], get_key: Callable[[str], str]
) -> dict[str, Candidates]:
    """Match by stem or whole name: exactly, or else in any case and Unicode normal form."""
    transcript_files = [file for file in files if file.lower().endswith(_SUFFIXES)]
    if not transcript_files:
        return {}
    exact: dict[str, list[str]] = defaultdict(list)
    for name in names:
        exact[get_key(os.path.splitext(name)[0])].append(name)
    folded: dict[str, list[str]] = defaultdict(list)
    for stem, recordings in exact.items():
        folded[normalize_name(stem).lower()] += recordings
    for name in names:
        folded[normalize_name(get_key(name)).lower()].append(name)

    def find_recordings(stem: str) -> list[str]:
        return exact.get(stem) or folded.get(normalize_name(stem).lower(), [])

    matches: dict[str, Candidates] = defaultdict(list)
    for suffix in _SUFFIXES:
        for file in transcript_files:
            if not file.lower().endswith(suffix):
                continue
            stem = whole_stem = get_key(file[: -len(suffix)])
            while suffix in SUBTITLE_SUFFIXES and not find_recordings(stem):
                stem, tag = os.path.splitext(stem)
                if not tag:
                    break
            for name in find_recordings(stem):
                matches[name].append((whole_stem[len(stem) + 1 :], file))
    return dict(matches)


def read_sidecars(
    directory: Path, names: list[str], transcripts: dict[str, Candidates], selection: TierSelection
) -> Found:
    """Read each recording's transcript. The subdirectories that the two share name the speaker.

    Parameters
    ----------
    directory, names
        The corpus directory, and the paths of its recordings relative to it.
    transcripts
        The candidates of each recording that has any.
    selection
        The tiers to read. The tag of a subtitle file counts as a tier name.
    """
    root = directory.absolute()
    utterances = []
    faults = Faults()
    segmented_suffixes = set()
    is_parallel = any(
        os.path.dirname(name) != os.path.dirname(candidates[0][1])
        for name, candidates in transcripts.items()
    )
    for name in names:
        speaker = "/".join(PurePosixPath(name).parts[is_parallel:-1]) or None
        recording = Utterance(path_id(name), root / name, None, speaker)
        segments = []
        try:
            if file := _choose_file(transcripts.get(name, []), selection, recording.path):
                segments = read_transcript(directory / file, recording.path, selection)
                if segments and segments[0].end is not None:
                    segmented_suffixes.add(os.path.splitext(file)[1].lower())
        except InputError as error:
            faults.append(str(error))
        utterances += create_utterances(recording, segments)
    faults.check(directory)
    utterances = remove_word_speakers(utterances)
    if segmented_suffixes == {".textgrid"}:
        return Found("TextGrids, a tier per speaker", utterances)
    if segmented_suffixes:
        return Found(f"timed transcripts in {', '.join(sorted(segmented_suffixes))}", utterances)
    layout = f"a transcript {'for' if is_parallel else 'beside'} each recording"
    if any(utterance.speaker for utterance in utterances):
        layout += ", a folder per speaker"
    return Found(layout, utterances)


def _choose_file(candidates: Candidates, selection: TierSelection, recording: Path) -> str | None:
    """Return the transcript to read. With requested tiers, prefer a file that can have them."""
    untagged = [file for tag, file in candidates if not tag]
    tagged = {tag: file for tag, file in reversed(candidates) if tag}
    if selection.names:
        if textgrids := [file for file in untagged if file.lower().endswith(".textgrid")]:
            return textgrids[0]
        if tagged:
            selected_tags = selection.select(sorted(tagged), recording)
            tagged = {tag: tagged[tag] for tag in selected_tags}
            untagged = []
    if len(tagged) > 1 and not untagged:
        raise InputError(
            f"{recording}: has the subtitles {', '.join(sorted(tagged.values()))}; choose the "
            f"transcript with --tier NAME from {format_names(sorted(tagged))}"
        )
    return next(iter([*untagged, *tagged.values()]), None)
