"""Speech and an image, each cut into a part to fit and a part to score."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.folders import audio_files
from deltaspeech.corpus.headers import measure
from deltaspeech.corpus.problems import listing
from deltaspeech.corpus.split import hold_out
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance, escape_id
from deltaspeech.errors import InputError
from deltaspeech.experiment.statistics import Units
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.recognizer.clips import speech_of
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import bundled, note_inputs
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.threads import thread_map

TILE = 64


class HeldOut(NamedTuple):
    train: list[np.ndarray]
    test: list[np.ndarray]
    units: np.ndarray  # (test,) items of one unit are resampled together
    note: str


def speech_frames(
    data: PathLike | None = None,
    pattern: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    tier: TierNames = None,
) -> HeldOut:
    """A recogniser's 13 statics, standardised by the training frames, with a fifth held out.

    `data` is a corpus, or any folder of audio: no transcript is needed. The default is the demo.
    """
    if pattern and data is None:
        raise InputError("pattern: needs --data, the folder whose paths it describes")
    demo = bundled("data") / "demo"
    source = demo if data is None else Path(data)
    if source.resolve() == demo.resolve():
        name = "Synthetic speech (the demo corpus)"
        train, test = Corpus.load(demo / "train.csv"), Corpus.load(demo / "test.csv")
    else:
        if os.path.isdir(source) and not (pattern or tier):
            corpus = Corpus(
                Utterance(escape_id(each), source / each) for each in audio_files(source)
            )
        else:
            corpus = Corpus.load(source, pattern, tier)
        name, (train, test) = source.resolve().name, hold_out(corpus, 0.2, seed)
        if len(test) < 2:
            raise InputError(f"{source}: too few different recordings to hold out two of them")
    measured, problems = measure([*train, *test])
    if problems:
        raise InputError(listing(str(source), [problem.message for problem in problems]))
    lowest = min(item.sample_rate for item in measured)
    front_end = FrontEnd(MelSettings.preset("kaldi"), min(lowest, 16_000))

    def statics(each: Utterance) -> np.ndarray:
        return speech_of(each, front_end).statics.astype(np.float64)

    frames = list(track(thread_map(statics, [*train, *test], jobs), "Features", len(measured)))
    pooled = np.concatenate(frames[: len(train)])
    mean, spread = pooled.mean(axis=0), pooled.std(axis=0)
    if spread.min() < 1e-6:
        raise InputError(f"{source}: the recordings are silent, or do not vary")
    frames = [(each - mean) / spread for each in frames]
    # A bootstrap needs many units, which is the rule for speakers who were seen.
    units = Units.of([each.speaker for each in test], [1] * len(test), seen=True)
    seen = "were not" if all(each.speaker for each in (*train, *test)) else "may have been"
    seen = "were" if set(train.speakers) & set(test.speakers) else seen
    note = (
        f"{name}: {len(train)} utterances to fit, {len(test)} to score. Test speakers {seen} seen "
        f"in training. Intervals resample {units.kind}."
    )
    return HeldOut(frames[: len(train)], frames[len(train) :], units.index, note)


def image_tiles(path: PathLike | None = None, seed: int = 0) -> HeldOut:
    """An image's grey levels in tiles, dealt to the two parts like a chessboard's squares.

    Whole-number levels get uniform noise one level wide, without which a density is unbounded.
    The default is matplotlib's photograph of Grace Hopper.
    """
    source = Path(str(get_sample_data("grace_hopper.jpg", False)) if path is None else path)
    note_inputs([source])
    try:
        with Image.open(source) as image:
            grey = np.asarray(ImageOps.exif_transpose(image).convert("F"), np.float64)
            whole = image.mode != "F"
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{source}: cannot be read as an image: {error}") from None
    if min(grey.shape) < 2 * TILE:
        raise InputError(f"{source}: each side needs {2 * TILE} pixels; it has {grey.shape[::-1]}")
    if not np.isfinite(grey).all():
        raise InputError(f"{source}: some pixels are not finite numbers")
    if whole:
        grey += np.random.default_rng(seed).uniform(-0.5, 0.5, grey.shape)
    parts: tuple[list[np.ndarray], ...] = [], []
    for row, column in np.ndindex(len(grey) // TILE, grey.shape[1] // TILE):
        parts[(row + column) % 2].append(grey[row * TILE :, column * TILE :][:TILE, :TILE])
    note = (
        f"{source.name}: {len(parts[0])} tiles of {TILE} x {TILE} to fit, {len(parts[1])} to "
        "score. Intervals resample tiles."
    )
    return HeldOut(parts[0], parts[1], np.arange(len(parts[1])), note)
