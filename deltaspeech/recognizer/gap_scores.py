"""Frame scores for the gap search, calibrated on the recording itself.

Noise or an unfamiliar voice lowers the score of the correct words and raises that of wrong ones,
so no constant separates them. Each block of frames is therefore aligned to a decoy text of random
words. A gap scores each frame as an equal mixture of all the states, plus the offset at which it
ties with the decoy. Scores are divided by the decoy's mean deficit against each frame's best
state, so chance is 0 and the best state is 1 in every recording.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.fmllr import Adapter
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.segments import state_fits
from deltaspeech.recognizer.spotting import Block, Text, score_prefix
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Paths

BLOCK_FRAMES = 1000
DECOY_BLOCK_WORDS = 100  # more than are spoken in one block
_ADAPTATION_FRAMES = 4000
_ADAPTATION_ITERATIONS = 4
_NOISE_COST = 0.02  # a frame more than a gap, so that a word of spoken noise ends


class _BlockFits(NamedTuple):
    """Log likelihoods in nats below each frame's best state."""

    states: np.ndarray  # (T, states)
    silence: np.ndarray  # (T,) the best silent state
    chance: np.ndarray  # (T,) the mixture of all the states, offset to tie with the decoy
    deficit: float  # the mean of -chance over the frames of speech


class GapScorer:
    """Scores the frames of one recording, whose `statics` it adapts in place.

    `silence_fits` and `pause_scores` hold the latest (T,) scores of silence: in nats below the best
    state, and relative to a gap.
    """

    def __init__(
        self, first_pass: FirstPass, statics: Ragged, active: np.ndarray, decoy: Text
    ) -> None:
        self._hmm = first_pass.unadapted or first_pass.hmm
        self._is_silent = first_pass.silent
        self._adapter = Adapter(self._hmm, self._is_silent, first_pass.normalizer.prior_frames)
        self._statics = statics
        self._active = active
        self._decoy = decoy
        self._offsets: dict[int, float] = {}
        self._cached: dict[int, _BlockFits] = {}
        self.silence_fits = np.zeros(len(active))
        self.pause_scores = np.zeros(len(active))

    def find_speech(self, start: int, stop: int) -> np.ndarray:
        """Return the indices of the loud frames in start:stop where a gap outscores silence."""
        is_speech = self._active[start:stop] & (self.pause_scores[start:stop] < 0)
        return start + np.flatnonzero(is_speech)

    def score_block(self, start: int, stop: int, margin: float, edge: float) -> Block:
        """Score frames start:stop of one block against a gap that is `margin` above chance."""
        index, first = divmod(start, BLOCK_FRAMES)
        rows = slice(first, first + stop - start)
        fits = self._compute_fits(index)
        silence = fits.silence[rows]
        speech = fits.chance[rows] + margin * fits.deficit
        gap = np.maximum(speech, silence)
        noise = speech - _NOISE_COST * fits.deficit
        scores = (np.column_stack([fits.states[rows], noise]) - gap[:, None]) / fits.deficit
        pause = (silence - gap) / fits.deficit
        self.silence_fits[start:stop] = silence
        self.pause_scores[start:stop] = pause
        # A gap that starts or ends inside speech costs up to twice as much as one at a pause.
        is_speech = self._active[start:stop] & (pause < 0)
        density = np.convolve(np.pad(is_speech, 4, "symmetric"), np.full(9, 1 / 9), "valid")
        return Block(scores, pause, edge * (1 + density))

    def _compute_fits(self, index: int) -> _BlockFits:
        if index in self._cached:
            return self._cached[index]
        start = index * BLOCK_FRAMES
        frames = self._compute_frames(start, min(start + BLOCK_FRAMES, len(self._active)))
        states = state_fits(self._hmm, frames)
        mixture = np.log(np.exp(np.maximum(states, -50)).mean(1))
        silence = states[:, self._is_silent].max(1)
        if index not in self._offsets:
            self._offsets[index] = self._estimate_offset(index, states, mixture, silence)
        chance = mixture + self._offsets[index]
        is_speech = mixture > silence
        deficit = -chance[is_speech].sum() / max(is_speech.sum(), 1)
        # The mixture itself is up to log(states) below the best state.
        fits = _BlockFits(states, silence, chance, float(max(deficit, np.log(states.shape[1]))))
        self._cached = {index: fits}
        return fits

    def _estimate_offset(
        self, index: int, states: np.ndarray, mixture: np.ndarray, silence: np.ndarray
    ) -> float:
        """Solve sum(max(mixture + offset, silence)) = the decoy's score, for the offset.

        A short block is repeated, so that it meets as many decoy words as a full one.
        """
        rows = np.tile(np.arange(len(states)), BLOCK_FRAMES // len(states))
        word_count = len(self._decoy.first_way) - 1
        first = int(np.random.default_rng(index).integers(word_count - DECOY_BLOCK_WORDS))
        decoy = self._decoy.part(first, first + DECOY_BLOCK_WORDS)
        score = score_prefix(decoy, states[rows], silence[rows]) * len(states) / len(rows)
        # The sum is piecewise linear in the offset, with a knot for each frame.
        knots = np.sort(silence - mixture).astype(np.float64)
        sums = silence.sum() + np.arange(1, len(knots) + 1) * knots - np.cumsum(knots)
        return float(np.interp(score, sums, knots) + max(score - sums[-1], 0) / len(knots))

    def _compute_frames(self, start: int, stop: int) -> np.ndarray:
        """Return frames start:stop with their deltas, which are not stored, to save memory."""
        span, offsets = self._hmm.windows.span, self._statics.offsets
        first, last = max(start - span, 0), min(stop + span, offsets[-1])
        cuts = offsets[np.searchsorted(offsets, first + 1) : np.searchsorted(offsets, last)]
        context = Ragged(self._statics.values[first:last], np.r_[first, cuts, last] - first)
        return self._hmm.frames(context).values[start - first : stop - first]

    def adapt_statics(self, start: int, stop: int) -> None:
        """Apply an fMLLR transform to frames start:stop, fitted to a sample's best states.

        No text is used, so the transform favours neither the transcript nor the decoy.
        """
        values = self._statics.values[start:stop]
        chunks = np.array_split(values, max(len(values) // 100, 1))
        sample = Ragged.of(chunks[:: max(len(values) // _ADAPTATION_FRAMES, 1)])
        zeros = np.zeros(len(sample), int)
        adapted = sample
        for _ in range(_ADAPTATION_ITERATIONS):
            states = sample.like(state_fits(self._hmm, self._hmm.frames(adapted).values).argmax(1))
            paths = Paths(np.arange(len(sample)), states, states, zeros, zeros, zeros)
            batch = AlignedBatch(adapted, None, zeros, paths)  # type: ignore[arg-type]
            adapted = self._adapter.adapt(batch, sample).statics
        inputs = np.column_stack([sample.values, np.ones(len(sample.values))])
        affine = np.linalg.lstsq(inputs, adapted.values)[0].astype(values.dtype)
        for chunk in chunks:
            chunk[:] = chunk @ affine[:-1] + affine[-1]
        self._offsets.clear()
        self._cached.clear()


@dataclass(frozen=True)
class ScoredBlocks(Sequence[Block]):
    """The blocks of frames start:stop, each scored when it is indexed."""

    scorer: GapScorer
    start: int
    stop: int
    margin: float
    edge: float

    def __len__(self) -> int:
        return (self.stop - 1) // BLOCK_FRAMES - self.start // BLOCK_FRAMES + 1

    def __getitem__(self, index: int) -> Block:  # type: ignore[override]
        first = (self.start // BLOCK_FRAMES + range(len(self))[index]) * BLOCK_FRAMES
        start, stop = max(first, self.start), min(first + BLOCK_FRAMES, self.stop)
        return self.scorer.score_block(start, stop, self.margin, self.edge)
