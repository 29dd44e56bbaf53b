"""Choosing a recogniser's front end from its training set."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deltaspeech.corpus.given_features import count_statics, level_column, read_features_of
from deltaspeech.corpus.headers import Measured
from deltaspeech.errors import InputError
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.runtime.progress import log

_HIGHEST_RATE = 16_000
_MOST_STATICS = 1024
_EXAMPLES = 20  # utterances, to tell what the columns of given features hold


def choose_front_end(measured: Sequence[Measured], mel: MelSettings, rate: int | None) -> FrontEnd:
    """Take audio at `rate` or the lowest there is, up to 16 kHz. Of features, take the statics."""
    audio = [item for item in measured if not item.columns]
    if len(audio) == len(measured):
        return FrontEnd(mel, rate or min(_HIGHEST_RATE, *(item.sample_rate for item in audio)))
    width = Counter(item.columns for item in measured if item.columns).most_common(1)[0][0]
    alike = [item.utterance for item in measured if item.columns == width]
    name = alike[0].source
    if audio:
        raise InputError(
            f"{audio[0].utterance.path} is audio and {name} holds features; train on one kind"
        )
    if len(alike) < len(measured) and len({item.seconds for item in measured}) == 1:
        raise InputError(
            f"{name}: the feature files all have as many rows but differ in columns; "
            "they look transposed (time comes first)"
        )
    examples = [read_features_of(each) for each in alike[:: math.ceil(len(alike) / _EXAMPLES)]]
    try:
        size = count_statics(examples)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if size > _MOST_STATICS:
        raise InputError(f"{name}: has {size} statics a frame; the limit is {_MOST_STATICS}")
    if size < width:
        log.info(f"The features have deltas: the first {size} of {width} columns are the statics")
    columns = np.roll(np.arange(size), -level_column(examples, size)).tolist()
    if hop := examples[0].hop:
        mel = replace(mel, hop_ms=min(max(round(1000 * hop, 4), 1), 1000))
    return FrontEnd(mel, 0, tuple(columns), width)
