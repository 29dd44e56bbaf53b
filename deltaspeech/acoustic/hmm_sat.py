"""`hmm+sat`: the strongest conventional system, with splicing, LDA, MLLT, fMLLR and MMI.

Full-covariance Gaussians over a longer span of the adapted frames then rescore its lattices.
Its frames are no longer W times any statics, so no other back end can share them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltaspeech.acoustic.algorithms import lda, mmi
from deltaspeech.acoustic.algorithms.baum_welch import Trainer, regrown
from deltaspeech.acoustic.algorithms.fmllr import Adapter
from deltaspeech.acoustic.algorithms.mllt import estimate_mllt
from deltaspeech.acoustic.algorithms.rescoring import Rescorer
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder, FrameModel
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.validation import check_array, check_number
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.lattices import Lattices

_PLAIN = Windows([[1.0]])
_FULL_DIMENSIONS = 80


@dataclass(frozen=True)
class SpeakerAdapted(FrameModel):
    splice: Windows
    projection: np.ndarray  # (spliced columns, dimensions)
    adapter: Adapter  # holds the maximum-likelihood HMM over projected frames
    hmm: HMM  # the same after MMI, which searches
    rescorer: Rescorer | None = None

    density_over = "augmented"
    discriminative = True
    combinable = False

    @classmethod
    def train(
        cls,
        data: TrainingData,
        splice: int = 3,
        dimensions: int = 40,
        prior_frames: float = 100.0,
        mmi_iter: int = mmi.N_ITER,
        full_dimensions: int = _FULL_DIMENSIONS,
    ) -> SpeakerAdapted:
        """Train on the first pass's alignments, keeping its states and mixture sizes."""
        windows, sizes = Windows.splice(splice), np.diff(data.hmm.mixtures.first)
        sums, scatter = data.shards.sum(lda.class_sums, windows, data.n_states)
        projection = lda.discriminants(sums, scatter)[:, : max(dimensions, 1)]
        if projection.shape[1] != dimensions:
            log.warning(
                f"hmm+sat.dimensions={dimensions} gave {projection.shape[1]}: "
                f"it can be from 1 to the {len(projection)} spliced columns"
            )
        shards = data.shards.derive(lda.projected, windows, projection)
        trainer = Trainer.aligned(data, shards, _PLAIN)
        for limit in 1, 2, 4:
            trainer.grow(shards, np.minimum(sizes, limit))
            rotation = estimate_mllt(shards, trainer.hmm)
            projection = projection @ rotation.T
            shards = data.shards.derive(lda.projected, windows, projection)
            mixtures = trainer.hmm.mixtures
            trainer.hmm = HMM(_PLAIN, replace(mixtures, means=mixtures.means @ rotation.T))
            trainer.refine(shards, 2)

        def adapter() -> Adapter:
            return Adapter(trainer.hmm, data.silent, prior_frames)

        for limit in 4, sizes.max():
            adapted = shards.derive(_adapted, adapter())
            trainer.refine(adapted, 1)
            trainer.grow(trainer.align(adapted), np.minimum(sizes, limit))
            trainer.iterate(adapted, 2)
        final = replace(data, shards=trainer.align(shards.derive(_adapted, adapter())))
        return cls._finished(windows, projection, adapter(), final, mmi_iter, full_dimensions)

    def refitted(
        self, data: TrainingData, mmi_iter: int = mmi.N_ITER,
        full_dimensions: int = _FULL_DIMENSIONS, **others: Any,
    ) -> SpeakerAdapted:  # fmt: skip
        """Keep the projection, and grow new Gaussians on frames adapted to the old ones."""
        shards = data.shards.derive(lda.projected, self.splice, self.projection)
        adapted = replace(data, shards=shards.derive(_adapted, self.adapter))
        adapter = replace(self.adapter, hmm=regrown(self.adapter.hmm, adapted))
        return self._finished(
            self.splice, self.projection, adapter, adapted, mmi_iter, full_dimensions
        )

    @classmethod
    def _finished(
        cls, splice: Windows, projection: np.ndarray, adapter: Adapter, adapted: TrainingData,
        mmi_iter: int, full_dimensions: int,
    ) -> SpeakerAdapted:  # fmt: skip
        """Add the rescorer and MMI to the maximum-likelihood HMM, given its adapted frames."""
        hmm, rescorer = adapter.hmm, None
        if full_dimensions:
            rescorer = Rescorer.train(
                adapted.shards, adapted.n_states, full_dimensions, adapted.seed
            )
        if mmi_iter:
            hmm = mmi.discriminate_hmm(hmm, adapted, n_iter=mmi_iter)
        return cls(splice, projection, adapter, hmm, rescorer)

    @property
    def parameters(self) -> int:
        rescoring = self.rescorer.parameters if self.rescorer else 0
        return self.hmm.parameters + self.projection.size + rescoring

    def check_stored(self, n_states: int, n_statics: int) -> None:
        self.splice.check_stored()
        _, size = check_array(self, "projection", (len(self.splice) * n_statics, None))
        self.hmm.check_stored(n_states, size)
        self.adapter.hmm.check_stored(n_states, size)
        check_array(self.adapter, "silent", (n_states,), dtype=bool)
        check_number(self.adapter, "prior_frames", 0, 1e12)
        if self.rescorer:
            self.rescorer.check_stored(n_states, size)

    def lattices(
        self, batch: Batch, first_pass: Decoder, weights: Weights, margin: float,
        combine: str = "sum",
    ) -> Lattices:  # fmt: skip
        """Each speaker is adapted to the first pass's paths, and then to this model's own."""
        guessed = batch if isinstance(batch, AlignedBatch) else first_pass.align(batch)
        projected = lda.projected(guessed, self.splice, self.projection)
        own = replace(first_pass, model=self.adapter.hmm)
        again = own.align(self.adapter.adapt_afresh(projected))
        adapted = self.adapter.adapt(again, projected.statics)
        if self.rescorer is None:
            return self.hmm.lattices(adapted, first_pass, weights, margin, combine)
        margin = max(margin, first_pass.options.margin * weights.scale)
        found = self.hmm.lattices(adapted, first_pass, weights, margin, combine)
        return self.rescorer.rescored(adapted, found, weights)


def _adapted(batch: AlignedBatch, adapter: Adapter) -> AlignedBatch:
    return adapter.adapt_afresh(batch)
