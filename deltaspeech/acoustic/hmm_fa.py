"""`hmm+fa`: the factor-analysed HMM, which is `lds` with A = 0 and so its control."""

import numpy as np

from deltaspeech.acoustic.algorithms.substates import proposals
from deltaspeech.acoustic.lds import SwitchingLDS
from deltaspeech.gaussian.kalman import RegimeSequence
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import require
from deltaspeech.trellis.search import RunningSum, Tracker


class FactorAnalysedHMM(SwitchingLDS):
    """Frames are independent: y[t] ~ N(C_s b_s + d_g, C_s Q_s C_s' + diag r_g).

    It is trained and tuned by the code of `lds`, and searches the same lattices, so that the two
    differ in A alone.
    """

    grammar_scale = 1.0
    first_memory = 0.0

    @property
    def parameters(self) -> int:
        return super().parameters - self.transitions[:-1].size

    @property
    def memoryless(self) -> np.ndarray:
        return np.ones(len(self.transitions), bool)

    def order_of(self, regimes: RegimeSequence) -> np.ndarray:
        """Any order will do. The updates of one regime share their gain if they come together."""
        key = 2 * regimes.observation + (regimes.transition == len(self.loadings))
        return np.argsort(key.astype(np.min_scalar_type(2 * len(self.weights))), kind="stable")

    def batch_tracker(self, statics: Ragged, frame: np.ndarray, state: np.ndarray) -> Tracker:
        components, option_scores = proposals(self.hmm, statics, frame, state)
        point, option = np.nonzero(option_scores > -np.inf)
        opens = np.isin(frame[point], statics.offsets)
        transition = np.where(opens, len(self.loadings), state[point].astype(np.int64))
        regimes = RegimeSequence(
            frame[point].astype(np.int64), transition, components[point, option]
        )
        scores = np.full(components.shape, -np.inf)
        scores[point, option] = self.regime_scores(statics, regimes)
        return RunningSum(scores)

    def check_stored(self, n_states: int, n_statics: int) -> None:
        super().check_stored(n_states, n_statics)
        require(not self.transitions.any(), self, "transitions", "zeros")
