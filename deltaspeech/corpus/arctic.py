"""CMU ARCTIC as the recipes use it: one speaker's sentences and phone labels, in three parts."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltaspeech.corpus.arctic_archives import LABELLED, LABELLED_SUFFIX
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.download import fetch, local_copies
from deltaspeech.corpus.labels import festival_segments, is_silence
from deltaspeech.corpus.lines import numbered_lines
from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike

PAUSE = "pau"
_PARTS = ("a0001", "b0239"), ("b0240", "b0339"), ("b0340", "b0539")


class Phones(NamedTuple):
    names: list[str]
    ends: np.ndarray  # in seconds


def load_speaker(speaker: str, data: PathLike | None) -> tuple[list[Corpus], dict[str, Phones]]:
    """The training, development and test sentences with phones for words, and the labels by id."""
    folder = labelled_folder(speaker, data)
    prompts = Corpus.load(folder)
    labels = {each.id: read_phones(folder / "lab" / f"{each.id}.lab") for each in prompts}
    corpus = [replace(each, text=" ".join(labels[each.id].names)) for each in prompts]
    parts = [
        Corpus(each for each in corpus if first <= each.id.removeprefix("arctic_") <= last)
        for first, last in _PARTS
    ]
    return parts, labels


def read_phones(path: PathLike) -> Phones:
    """A label file's phones, with one `PAUSE` for each run of silences and breaths."""
    segments = festival_segments([line for _, line in numbered_lines(path)])
    if segments is None:
        raise InputError(f"{path}: expected Festival labels: lines of end time, colour and phone")
    names, ends = list[str](), list[float]()
    for end, label in segments:
        for name in label.split()[:1]:
            name = PAUSE if is_silence(name) or name.lower() == "brth" else name
            if names[-1:] == [name] == [PAUSE]:
                del names[-1], ends[-1]
            names.append(name)
            ends.append(end)
    return Phones(names, np.array(ends))


def labelled_folder(speaker: str, data: PathLike | None) -> Path:
    """A copy with lab/ that is here already, or else the release that has it."""
    name = f"cmu_us_{speaker}_arctic"
    for folder in local_copies(name) if data is None else [fetch(name, data)]:
        if (folder / "lab").is_dir():
            return folder
    if data is not None:
        raise InputError(f"{data}: has no phone labels in lab/; ARCTIC's release 0.95 has them")
    if speaker not in LABELLED:
        raise InputError(
            f"speaker={speaker}: this recipe needs phone labels, which come with "
            f"{', '.join(LABELLED)}; for another speaker, pass a folder with lab/ as --data"
        )
    return fetch(name + LABELLED_SUFFIX)
