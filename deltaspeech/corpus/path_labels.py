"""Corpora whose labels are in the names of their folders and files."""

import os
import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from deltaspeech.corpus.folders import is_audio, normalize_name, recording_files
from deltaspeech.corpus.problems import some
from deltaspeech.corpus.utterance import Found, Utterance, path_id
from deltaspeech.errors import InputError
from deltaspeech.formats.names import format_of
from deltaspeech.runtime.progress import log

WORD_FOLDERS = "a folder per word"

_MAX_FIELDS = 8
_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def read_word_folders(folder: Path, names: list[str]) -> Found:
    """Read a tree of ``WORD/clip.wav``. Audio at any other depth gets no transcript."""
    root = folder.absolute()
    texts = [name.partition("/")[0] if name.count("/") == 1 else None for name in names]
    if None in texts and any("/" in name for name in names):
        log.warning(
            f"{folder}: {texts.count(None)} of {len(names)} files, such as "
            f"{names[texts.index(None)]}, are not laid out as WORD/FILE and have no transcript; "
            "--pattern describes other layouts"
        )
    utterances = [Utterance(path_id(name), root / name, text) for name, text in zip(names, texts)]
    return Found(WORD_FOLDERS if any(texts) else "a folder of recordings", utterances)


def remove_word_speakers(utterances: list[Utterance]) -> list[Utterance]:
    """Remove from speaker labels the directory levels that are named for what is said.

    Parameters
    ----------
    utterances
        A corpus whose speakers are relative directories, such as ``ann/yes``. A level is removed if
        its name is the transcript of most of the transcribed utterances at that level.
    """
    totals: Counter[int] = Counter()
    matches: Counter[int] = Counter()
    for utterance in utterances:
        if utterance.speaker and utterance.text:
            for level, name in enumerate(utterance.speaker.split("/")):
                totals[level] += 1
                # The length test spares sentences the folding.
                if len(utterance.text) < 2 * len(name) + 8:
                    matches[level] += _fold_label(name) == _fold_label(utterance.text)
    word_levels = {level for level, total in totals.items() if 2 * matches[level] > total}
    if not word_levels:
        return utterances
    relabelled = []
    for utterance in utterances:
        names = (utterance.speaker or "").split("/")
        speaker = "/".join(name for level, name in enumerate(names) if level not in word_levels)
        relabelled.append(replace(utterance, speaker=speaker or None))
    return relabelled


@lru_cache(maxsize=4096)
def _fold_label(label: str) -> str:
    """Return a key that equates ``01_turn_on`` with ``Turn on!``, and ``7`` with ``seven``."""
    label = re.sub(r"^\d+[_ -]+(?=\D)", "", normalize_name(label))
    key = "".join(filter(str.isalnum, label.casefold()))
    return str(_DIGIT_NAMES.index(key)) if key in _DIGIT_NAMES else key


def read_pattern(folder: Path, pattern: str) -> Found:
    """Return the recordings whose path ends as the pattern says, whatever their extension."""
    expression, root = _compile(pattern), folder.absolute()
    names = recording_files(folder)
    utterances, misfits = [], []
    for name in names:
        if match := expression.search(normalize_name(os.path.splitext(name)[0])):
            text, speaker = map(match.groupdict().get, ("text", "speaker"))
            utterances.append(Utterance(path_id(name), root / name, text, speaker))
        else:
            misfits.append(name)
    if not utterances:
        raise InputError(f"{folder}: no file fits the pattern {pattern}; one of them is {names[0]}")
    if misfits:
        log.warning(
            f"{folder}: {len(misfits)} of {len(names)} files do not fit the pattern {pattern} and "
            f"are left out: {some(misfits)}"
        )
    return Found(f"the pattern {pattern}", utterances, tuple(misfits))


def _compile(pattern: str) -> re.Pattern[str]:
    stem = PurePosixPath(normalize_name(pattern).replace("\\", "/")).as_posix()
    if is_audio(stem) or format_of(stem) or stem.endswith(".*"):
        stem = stem.rpartition(".")[0]
    parts, seen = [], set()
    tokens = re.split(r"(\{[^{}]*\}|\*+)", stem)
    if len(tokens) // 2 > _MAX_FIELDS:
        raise InputError(f"pattern {pattern}: the limit is {_MAX_FIELDS} fields and stars")
    for token in tokens:
        if token in ("{text}", "{speaker}"):
            parts.append(f"(?P={token[1:-1]})" if token in seen else f"(?P<{token[1:-1]}>[^/]+?)")
            seen.add(token)
        elif "{" in token or "}" in token:
            raise InputError(f"pattern {pattern}: the fields are {{text}} and {{speaker}}")
        else:
            parts.append("[^/]*" if token.startswith("*") else re.escape(token))
    return re.compile(f"(?:^|/){''.join(parts)}$")
