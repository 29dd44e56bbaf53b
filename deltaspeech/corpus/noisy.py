"""Corpora with noise in them. It is mixed in as each recording is read, so no file is written."""

from dataclasses import replace
from pathlib import Path

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.folders import audio_files
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.distortion import Distortion, Noise
from deltaspeech.frontend.noise import Recordings, Source
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import note_inputs


def with_noise(corpus: Corpus, source: Source, snr: float, seed: int = 0) -> Corpus:
    """Return the corpus with noise `snr` decibels below the speech of each utterance.

    For example, ``with_noise(corpus, Coloured(1.0), snr=5)`` adds pink noise. Ids and labels stay.
    Each utterance gets its own noise, which is the same whenever and wherever it is read. Noise
    that the corpus has already is kept, and does not count as speech.
    """
    check_audio(corpus, "noise")

    def noisy(each: Utterance) -> Utterance:
        before = each.distortion or Distortion()
        noises = *before.noises, Noise(source, float(snr), seed)
        return replace(each, distortion=replace(before, noises=noises))

    return Corpus(map(noisy, corpus), corpus.name, corpus.layout, corpus.strays, corpus.sources)


def read_noises(path: PathLike) -> Recordings:
    """The recordings under a folder, or one recording, as a source of noise."""
    place = Path(path)
    if not place.exists():
        raise InputError(f"{place}: no such folder of noises")
    files = [place / name for name in audio_files(place)] if place.is_dir() else [place]
    note_inputs(files)
    return Recordings.of(files)


def check_audio(corpus: Corpus, option: str) -> None:
    """Refuse features computed elsewhere, for an option that alters the sound."""
    if stored := next((each for each in corpus if each.is_features), None):
        raise InputError(f"{option}: needs audio, but {stored.source} holds features")
