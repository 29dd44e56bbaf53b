"""Sentences as a synthesiser sees them: each frame's phone context, and its statics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deltaspeech.corpus.arctic import PAUSE, Phones
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.frontend.extract import mfcc
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.runtime.threads import thread_map

# Plain cepstra, in which distortion has its usual meaning.
MEL = MelSettings(energy="c0", lifter=0.0)
CONTEXT = np.arange(-2, 3)  # phones, relative to the frame's own
N_TIMINGS = 6


class Sentence(NamedTuple):
    phones: np.ndarray  # (T, len(CONTEXT)) the numbers of the phones around each frame
    timings: np.ndarray  # (T, N_TIMINGS) the frame's place in its phone and in the sentence
    statics: np.ndarray  # (T, D)
    speech: np.ndarray  # (T,) whether the frame lies outside the pauses


def read_sentences(
    corpus: Corpus, labels: Mapping[str, Phones], inventory: Sequence[str], jobs: int | None
) -> list[Sentence]:
    """`inventory` lists every phone. The labels give the durations, so no model has to."""
    statics = thread_map(lambda each: mfcc(each.path, preset=MEL), corpus, jobs)
    return [_sentence(own, labels[each.id], inventory) for each, own in zip(corpus, statics)]


def _sentence(statics: np.ndarray, phones: Phones, inventory: Sequence[str]) -> Sentence:
    times = (MEL.window_ms / 2 + MEL.hop_ms * np.arange(len(statics))) / 1000
    ends = np.append(phones.ends[:-1], max(phones.ends[-1], times[-1]))
    numbers = np.array([inventory.index(name) for name in (*phones.names, PAUSE)])
    at = np.searchsorted(ends, times)
    around = at[:, None] + CONTEXT
    context = numbers[np.where((around >= 0) & (around < len(ends)), around, -1)]
    since, until = times - np.append(0.0, ends)[at], ends[at] - times
    length = np.maximum(since + until, 1e-3)
    # The exponentials single out the frames next to a boundary, whatever the phone's length.
    timings = [
        since / length, np.exp(-since / 0.02), np.exp(-until / 0.02), np.log(length / 0.08) / 2,
        times / ends[-1], np.exp((times - ends[-1]) / 0.5),
    ]  # fmt: skip
    speech = numbers[at] != numbers[-1]
    return Sentence(context, np.column_stack(timings).astype(np.float32), statics, speech)
