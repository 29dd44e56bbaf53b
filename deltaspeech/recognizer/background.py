"""The background model, which competes with the grammar for every segment of audio.

It has three states, and may change between them at any frame at no cost:

- non-speech: silence, or a mixture fitted to generated sounds and to the training set's pauses;
- other speech: an equal mixture of the acoustic model's own states, at a cost for each frame;
- labelled: an equal mixture of the states that were trained on labels such as ``_unknown_``.

Its best path is therefore the maximum at each frame. A segment has no words if that path scores
higher than the grammar's best.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.frontend.nonspeech import generate_nonspeech
from deltaspeech.frontend.normalize import Normalizer
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.speech import FrontEnd, Speech
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.posteriors import OCCUPANCY

# Training the non-speech mixture.
_SOUND_COUNT = 300
_NOISE_COMPONENTS = 128
_STEPS_PER_SPLIT = 3
_VARIANCE_FLOOR = 1e-3  # as a fraction of the variance of all the generated frames

# In nats for each frame.
_SPEECH_COST = 3.0  # of other speech
_MASKING_COST = 0.5  # of a word's frame that noise has masked

_VARIANCE_INFLATION = 2.0  # of a word's states, for voices unlike those of the training set
_MAX_SPEECH_STATES = 256  # a larger model contributes an evenly spaced sample of its states
_BLOCK_FRAMES = 4096


class BackgroundRatios(NamedTuple):
    """Log likelihood ratios of one state path against parts of the background, in nats."""

    total: float  # against the background's best path, summed over all frames
    nonspeech: float  # against non-speech alone, summed over all frames
    speech: float  # against other speech without its cost: the mean over the words' states
    labelled: float  # likewise against the labelled state, or 0 if there is none
    gaussian: float  # against one Gaussian of all speech: the mean over the words' frames
    pauses: float  # the part of `total` outside the words, for each frame of a word; 0 at best


@dataclass(frozen=True)
class Background:
    """The background model that belongs to `hmm`."""

    hmm: HMM
    noise: Mixtures | None  # one state; None for features computed elsewhere
    is_silent: np.ndarray  # (states,)
    is_labelled: np.ndarray  # (states,) trained on a background label

    def compare_paths(self, statics: Ragged, states: Ragged) -> list[BackgroundRatios]:
        """Score each segment's (T,) path of `states` against the background.

        On the grammar's side a frame of silence may be non-speech, and a frame of a word may be
        masked by noise, so that noise during speech favours neither side.
        """
        frames = self.hmm.frames(statics)
        blocks = [
            self._score_frames(
                frames.values[start : start + _BLOCK_FRAMES],
                states.values[start : start + _BLOCK_FRAMES],
            )
            for start in range(0, len(frames.values), _BLOCK_FRAMES)
        ]
        path, inflated, nonspeech, speech, labelled, gaussian = np.hstack(blocks)
        is_word = ~self.is_silent[states.values]
        grammar = np.maximum(np.maximum(path, inflated), nonspeech - _MASKING_COST)
        grammar = np.where(is_word, grammar, nonspeech)
        best = np.maximum(np.maximum(nonspeech, speech - _SPEECH_COST), labelled)

        def sum_frames(values: np.ndarray) -> np.ndarray:
            return np.bincount(states.owners, values, len(states))

        def average_frames(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return sum_frames(values * weights) / np.maximum(sum_frames(weights), 1)

        state_weights = is_word / measure_runs(states)
        labelled = labelled if self.is_labelled.any() else path
        columns = (
            sum_frames(grammar - best),
            sum_frames(grammar - nonspeech),
            average_frames(path - speech, state_weights),
            average_frames(path - labelled, state_weights),
            average_frames(path - gaussian, is_word),
            sum_frames((grammar - best) * ~is_word) / np.maximum(sum_frames(is_word), 1),
        )
        return list(map(BackgroundRatios, *(column.tolist() for column in columns)))

    def find_speech(self, statics: np.ndarray) -> np.ndarray:
        """Return for each of (T, D) statics whether the best path is in other speech."""
        frames = self.hmm.frames(Ragged.of([statics])).values
        _, _, nonspeech, speech, _, _ = self._score_frames(frames, np.zeros(len(frames), np.int32))
        return speech - _SPEECH_COST > nonspeech

    def _score_frames(self, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the (6, T) log likelihoods that `compare_paths` unpacks."""
        frames, indices = Ragged.of([values]), np.arange(len(values))

        def score_states(mixtures: Mixtures, selected: np.ndarray) -> np.ndarray:
            scores = mixtures.loglinear.scores(frames, Ragged.of([selected]))
            return scores.values.reshape(len(values), -1)

        selected, only_state = self._selected_states, np.zeros(1, np.int64)
        scores = score_states(self.hmm.mixtures, selected)
        nonspeech = scores[:, self.is_silent[selected]].max(1)
        if self.noise is not None:
            nonspeech = np.maximum(nonspeech, score_states(self.noise, only_state)[:, 0])
        rows = [
            self.hmm.loglinear.scores_at(frames, indices, states),
            self._inflated.loglinear.scores_at(frames, indices, states),
            nonspeech,
            _average_likelihoods(scores),
            _average_likelihoods(scores[:, self.is_labelled[selected]]),
            score_states(self._speech_gaussian, only_state)[:, 0],
        ]
        return np.array(rows, np.float64)

    @cached_property
    def _selected_states(self) -> np.ndarray:
        count = len(self.is_silent)
        is_sampled = np.arange(count) % -(-count // _MAX_SPEECH_STATES) == 0
        return np.flatnonzero(self.is_silent | self.is_labelled | is_sampled)

    @cached_property
    def _inflated(self) -> Mixtures:
        mixtures = self.hmm.mixtures
        return replace(mixtures, variances=_VARIANCE_INFLATION * mixtures.variances)

    @cached_property
    def _speech_gaussian(self) -> Mixtures:
        mixtures = self.hmm.mixtures
        weights = mixtures.weights
        mean = np.average(mixtures.means, 0, weights)
        variance = np.average((mixtures.means - mean) ** 2 + mixtures.variances, 0, weights)
        return Mixtures.single(mean[None], variance[None])


def measure_runs(states: Ragged) -> np.ndarray:
    """Return for each frame of some paths the length of its run of equal states."""
    is_start = states.values != np.roll(states.values, 1)
    is_start[states.offsets[:-1]] = True
    run = np.cumsum(is_start) - 1
    return np.bincount(run)[run]


def _average_likelihoods(scores: np.ndarray) -> np.ndarray:
    """Return log(mean(exp(scores))) for each row, or -inf if there are no columns."""
    if not scores.shape[1]:
        return np.full(len(scores), -np.inf)
    peak = scores.max(1)
    # Subnormal numbers are slow, and the floor does not register in the sum.
    likelihoods = np.exp(np.maximum(scores - peak[:, None], -50), order="C")
    return peak + np.log(likelihoods.mean(1))


def train_noise_model(
    front_end: FrontEnd, normalizer: Normalizer, windows: Windows, pauses: Sequence[Speech] = ()
) -> Mixtures | None:
    """Fit the non-speech mixture to generated sounds and `pauses`, each normalised alone.

    Returns None for features computed elsewhere, which cannot be derived from sounds.
    """
    if front_end.columns:
        return None
    clips = [*_generate_clips(front_end.mel, front_end.sample_rate), *pauses]
    statics = Ragged.of([clip.statics for clip in clips])
    active = np.concatenate([clip.active for clip in clips])
    frames = windows.apply_each(normalizer.apply(statics, active, np.arange(len(statics)))).values
    occupancy = np.zeros(len(frames), OCCUPANCY)
    occupancy["frame"] = np.arange(len(frames))
    occupancy["weight"] = 1
    variance = np.maximum(frames.var(0, np.float64), _VARIANCE_FLOOR)
    mixtures = Mixtures.single(frames.mean(0, np.float64)[None], variance[None])
    random = np.random.default_rng(0)
    while len(mixtures.weights) < _NOISE_COMPONENTS:
        mixtures = mixtures.split(np.array([_NOISE_COMPONENTS]), random)
        for _ in range(_STEPS_PER_SPLIT):
            statistics = mixtures.loglinear.statistics(frames, occupancy)
            mixtures = mixtures.updated(statistics, _VARIANCE_FLOOR * variance)
    return mixtures


@lru_cache(maxsize=4)
def _generate_clips(mel: MelSettings, sample_rate: int) -> list[Speech]:
    front_end, random = FrontEnd(mel, sample_rate), np.random.default_rng(0)
    min_samples = 2 * mel.frame_samples(sample_rate)[0]
    sounds = (generate_nonspeech(sample_rate, random) for _ in range(_SOUND_COUNT))
    return [
        front_end.speech(np.resize(samples, max(len(samples), min_samples)), sample_rate)
        for samples in sounds
    ]
