"""`hmm`: the conventional model, a Gaussian mixture per state, over statics and their deltas."""

from dataclasses import dataclass

import numpy as np

from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.acoustic.protocol import FrameModel
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.emissions import Emissions
from deltaspeech.trellis.graphs import NON_EMITTING, Paths
from deltaspeech.trellis.lattices import Lattices


class MixtureModel(FrameModel):
    """A frame model whose mixture components are log-linear in features of the statics."""

    @property
    def loglinear(self) -> LogLinear:
        raise NotImplementedError

    def frames(self, statics: Ragged) -> Ragged:
        raise NotImplementedError

    def scores(self, statics: Ragged, wanted: Ragged, combine: str = "sum") -> Ragged:
        return self.loglinear.scores(self.frames(statics), wanted, combine)

    def emissions(self, batch: Batch, combine: str) -> Emissions:
        return self.loglinear.emissions(self.frames(batch.statics), combine)

    def point_scores(self, statics: np.ndarray, frame: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self.loglinear.scores_at(self.frames(Ragged.of([statics])), frame, state)

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        frame, states = statics.rows(paths.utterance), paths.states
        scores = self.loglinear.scores_at(self.frames(statics), frame, states.values)
        return np.bincount(states.owners, scores, len(paths))

    def rescored(self, statics: Ragged, found: Lattices) -> Lattices:
        """The lattices with this model's scores of these statics."""
        points = found.points.copy()
        emits = np.flatnonzero(points["state"] != NON_EMITTING)
        frame = (statics.offsets[found.owners] + points["frame"])[emits]
        frames, state = self.frames(statics), points["state"][emits]
        points["score"][emits] = self.loglinear.scores_at(frames, frame, state)
        return found._replace(points=points)

    def frame_scores(self, statics: np.ndarray) -> np.ndarray:
        every = np.arange(len(self.loglinear.first) - 1)
        scores = self.scores(Ragged.of([statics]), Ragged.of([every]))
        return scores.values.reshape(len(statics), -1)

    def components(self, statics: Ragged, utterance: np.ndarray, states: Ragged) -> Ragged:
        """Return the most likely mixture component at each frame of each state path."""
        frames = self.frames(statics)
        frame = frames.rows(utterance)
        best, _ = self.loglinear.best_components(frames.values, frame, states.values)
        return states.like(best[:, 0])


class WindowedModel(MixtureModel):
    """A mixture model of o = Wc: the statics under each window, such as deltas."""

    windows: Windows
    mixtures: Mixtures | FullMixtures

    @property
    def parameters(self) -> int:
        return self.mixtures.parameters

    @property
    def loglinear(self) -> LogLinear:
        return self.mixtures.loglinear

    def frames(self, statics: Ragged) -> Ragged:
        return statics if self.windows.filters == ((1.0,),) else self.windows.apply_each(statics)

    def check_stored(self, n_states: int, n_statics: int) -> None:
        self.windows.check_stored()
        self.mixtures.check_stored(n_states, len(self.windows) * n_statics)


@dataclass(frozen=True)
class HMM(WindowedModel):
    """p(o | s) = prod_t sum_g w_g N(o_t; m_g, diag v_g), for o = Wc and g in state s_t."""

    windows: Windows
    mixtures: Mixtures

    @property
    def density_over(self) -> str:  # type: ignore[override]
        return "statics" if len(self.windows) == 1 else "augmented"

    @property
    def experts(self) -> Experts:
        """The Gaussians in natural parameters: precisions P, and P times the means."""
        mixtures = self.mixtures
        return Experts(self.windows, 1 / mixtures.variances, mixtures.means / mixtures.variances)
