"""Baum-Welch training of the conventional HMM: flat start, growth, tying and speaker adaptation."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.expectation import aligned_statistics, expect
from deltaspeech.acoustic.algorithms.fmllr import Adapter
from deltaspeech.acoustic.algorithms.trees import ContextSums, grow_trees
from deltaspeech.acoustic.algorithms.tying import Tying
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.emissions.diagonal import Mixtures, allot
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.errors import InputError
from deltaspeech.gaussian.sums import totals_by
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.shards import Shards

_FRAMES_PER_GAUSSIAN = 25  # at the least, within a state
_STEPS_PER_SPLIT = 4  # of EM
_SMOOTHING = 20.0  # frames of the pooled variance, added to each component
_LEAST_FLOOR = 1e-12  # for a constant column, if the share is 0
FLOOR_SHARE = 0.01  # the least variance, as a share of the data's


class LevelSplit(NamedTuple):
    """The frames that a flat start takes as silence and as speech, by their level.

    Each bound is a fraction of the range of levels in the frame's utterance.
    """

    silence_below: float = 0.1
    speech_above: float = -1.0  # all frames


def _sum_moments(batch: Batch, windows: Windows, split: LevelSplit) -> np.ndarray:
    """Sum (1, x, x^2) over the augmented frames of speech, of silence, and of both."""
    frames = windows.apply_each(batch.statics)
    level = batch.statics.values[:, 0]
    low, high = (each.reduceat(level, frames.offsets[:-1]) for each in (np.minimum, np.maximum))
    speech = level >= (low + split.speech_above * (high - low))[frames.owners]
    silence = level <= (low + split.silence_below * (high - low))[frames.owners]
    sums = [
        np.r_[len(part), part.sum(0, np.float64), np.square(part).sum(0, np.float64)]
        for part in (frames.values[speech], frames.values[silence], frames.values)
    ]
    return np.array(sums)


@dataclass
class Trainer:
    """A model in training. Each step replaces `hmm`, `stay` and `visits`."""

    hmm: HMM
    floor: np.ndarray
    rng: np.random.Generator
    stay: np.ndarray | None  # None leaves the graphs' transitions alone
    curve: list[float] = field(default_factory=list)
    visits: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def flat(
        cls, shards: Shards[Batch], windows: Windows, silent: np.ndarray, floor_share: float,
        seed: int, split: LevelSplit = LevelSplit(),
    ) -> Trainer:  # fmt: skip
        """Silence starts as one Gaussian, and every other state as another."""
        moments = shards.sum(_sum_moments, windows, split)
        blank = np.ones((3, moments.shape[1] // 2))
        both = Mixtures.single(blank, blank).updated(moments, 1e-6)
        floor, which = np.maximum(floor_share * both.variances[2], _LEAST_FLOOR), silent.astype(int)
        mixtures = Mixtures.single(both.means[which], np.maximum(both.variances, floor)[which])
        rng, stay = np.random.default_rng(seed), np.full(len(silent), 0.75)
        return cls(HMM(windows, mixtures), floor, rng, stay)

    @classmethod
    def aligned(cls, data: TrainingData, shards: Shards[AlignedBatch], windows: Windows) -> Trainer:
        """Start with one Gaussian per state from the alignments, and keep their transitions."""
        trainer = cls.flat(shards, windows, data.silent, FLOOR_SHARE, data.seed)
        trainer.stay, trainer.curve = None, data.curve
        trainer.refine(shards, 1)
        return trainer

    def update(self, statistics: np.ndarray) -> None:
        mixtures = self.hmm.mixtures.updated(statistics, self.floor, _SMOOTHING)
        self.hmm = replace(self.hmm, mixtures=mixtures)
        self.visits = np.add.reduceat(statistics[:, 0], mixtures.first[:-1])

    def iterate(self, shards: Shards[Batch], n: int) -> None:
        for _ in track(range(n), "Baum-Welch", n):
            self.step(shards)

    def step(self, shards: Shards[Batch]) -> None:
        """Run one iteration of Baum-Welch."""
        found = expect(shards, self.hmm, self.stay)
        if not found.frames:
            raise InputError("no training utterance is long enough for its transcript")
        self.curve.append(found.log_likelihood / found.frames)
        self.update(found.statistics)
        if self.stay is not None:
            self.stay = np.clip((found.stays + 1.5) / (found.visits + 2), 0.05, 0.98)

    def sizes(self, gaussians: int) -> np.ndarray:
        """Return the number of components for each state, for about `gaussians` in all."""
        return allot(self.visits, gaussians, _FRAMES_PER_GAUSSIAN)

    def refine(self, aligned: Shards[AlignedBatch], n: int) -> None:
        """Run n iterations of EM with the alignments fixed, which is cheaper than Baum-Welch."""
        for _ in range(n):
            self.update(aligned.sum(aligned_statistics, self.hmm))

    def grow(self, aligned: Shards[AlignedBatch], sizes: np.ndarray) -> None:
        """Double the mixtures and refine them on these alignments, until they have these sizes."""
        doublings = int(np.ceil(np.log2(sizes / np.diff(self.hmm.mixtures.first))).max())
        for _ in track(range(doublings), "Splitting Gaussians", max(doublings, 0)):
            self.hmm = replace(self.hmm, mixtures=self.hmm.mixtures.split(sizes, self.rng))
            self.refine(aligned, _STEPS_PER_SPLIT)

    def align(self, shards: Shards[Batch]) -> Shards[AlignedBatch]:
        return shards.derive(_aligned, self.hmm, self.stay)

    def adapted(
        self, base: Shards[Batch], silent: np.ndarray, prior_frames: float
    ) -> Shards[AlignedBatch]:
        """Return the shards after each speaker's fMLLR transform to the present model."""
        return base.derive(_adapt, Adapter(self.hmm, silent, prior_frames), self.stay)

    def tie(
        self, shards: Shards[Batch], tying: Tying, most_states: int, least_gain: float
    ) -> Tying:
        """Grow trees on the present alignments, and start again with a Gaussian for each leaf."""
        assert self.stay is not None
        data = shards.sum(_context_sums, self.hmm, self.stay, tying)
        tied = grow_trees(
            tying, data, self.floor, most_states, 2 * _FRAMES_PER_GAUSSIAN, least_gain
        )
        old, parents = self.hmm.mixtures, tied.state_root
        heads = old.first[parents]
        self.hmm = replace(
            self.hmm, mixtures=Mixtures.single(old.means[heads], old.variances[heads])
        )
        self.stay = self.stay[parents]
        self.update(totals_by(tied.states(*tying.unpack(data.keys)), len(parents), data.sums))
        return tied


def regrown(hmm: HMM, data: TrainingData) -> HMM:
    """Return an HMM of the same windows and sizes, grown on the data's alignments alone.

    Further steps of EM from the old Gaussians would not do: they forget their own data too slowly.
    """
    trainer = Trainer.aligned(data, data.shards, hmm.windows)
    trainer.grow(data.shards, np.diff(hmm.mixtures.first))
    return trainer.hmm


def _aligned(batch: Batch, hmm: HMM, stay: np.ndarray | None) -> AlignedBatch:
    return Decoder(hmm).align(batch.with_self_loops(stay))


def _adapt(base: Batch, adapter: Adapter, stay: np.ndarray | None) -> AlignedBatch:
    return adapter.adapt_afresh(_aligned(base, adapter.hmm, stay))


def _context_sums(batch: Batch, hmm: HMM, stay: np.ndarray, tying: Tying) -> ContextSums:
    found = _aligned(batch, hmm, stay)
    return ContextSums.of(tying, found.paths, hmm.frames(found.aligned()[0]).values)
