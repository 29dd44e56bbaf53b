"""What all trajectory models share: a product of experts, one for each mixture component."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltaspeech.acoustic.algorithms.substates import proposals
from deltaspeech.acoustic.emissions.diagonal import log_weights
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import PathModel
from deltaspeech.gaussian.full_trajectory import FullExperts
from deltaspeech.gaussian.trajectory import Experts, check_determines_statics
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import require
from deltaspeech.trellis.graphs import Paths
from deltaspeech.trellis.search import Tracker


@dataclass(frozen=True)
class ProductModel[Table: (Experts, FullExperts)](PathModel):
    """p(c | s) = N(Wc; m, P^-1) / Z(s), with each mixture component a sub-state of the path."""

    hmm: HMM  # proposes the components, and gives their weights
    experts: Table

    @cached_property
    def log_weights(self) -> np.ndarray:
        return log_weights(self.hmm.mixtures.weights)

    @property
    def tables(self) -> Any:
        """The experts as the search reads them. Their `frontier` scores partial paths."""
        raise NotImplementedError

    def gaussians(self, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, windows * D) means and variances of these components' experts."""
        raise NotImplementedError

    def check_stored(self, n_states: int, n_statics: int) -> None:
        self.hmm.check_stored(n_states, n_statics)
        windows = self.experts.windows
        require(windows == self.hmm.windows, self.experts, "windows", "those of the hmm")
        check_determines_statics(windows)

    def independent(self, statics: np.ndarray, components: np.ndarray) -> float:
        """log N(Wc; m, P^-1) for one sequence, without the mixture weights."""
        return self.experts.score(statics, components).independent

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        components = self.hmm.components(statics, paths.utterance, paths.states)
        weights = np.bincount(components.owners, self.log_weights[components.values], len(paths))
        return self.experts.log_densities(statics, components, paths.utterance) + weights

    def batch_tracker(self, statics: Ragged, frame: np.ndarray, state: np.ndarray) -> Tracker:
        return _Tracker(self, statics, frame, state)


class _Tracker:
    """A frontier of partial paths, with the mixture weights that each has collected."""

    def __init__(
        self, model: ProductModel[Any], statics: Ragged, frame: np.ndarray, state: np.ndarray
    ) -> None:
        self.components, self.option_scores = proposals(model.hmm, statics, frame, state)
        self.frontier, self.log_weights = model.tables.frontier(statics), model.log_weights
        self.utterance, self.weights = statics.owners[frame], np.zeros(len(statics))

    def advance(
        self, t: int, parent: np.ndarray, point: np.ndarray, option: np.ndarray
    ) -> np.ndarray:
        component, parent = self.components[point, option], parent if t else self.utterance[point]
        self.weights = self.weights[parent] + self.log_weights[component]
        return self.frontier.advance(t, parent, component) + self.weights
