"""Jitter experts: Gaussians of mean zero on short differences, which all states share.

Regression deltas hardly see how a coefficient jitters from one frame to the next. Without these
experts the precisions of the statics must fit that jitter, as well as the slower spread.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltaspeech.gaussian.differences import with_differences
from deltaspeech.gaussian.trajectory import Experts, Gradient, TrajectoryScore
from deltaspeech.runtime.ragged import Ragged


@dataclass(frozen=True)
class JitterExperts(Experts):
    """Diagonal experts, each multiplied by the jitter experts. `gradient` holds those fixed."""

    jitter: np.ndarray  # (differences, D) precisions

    @cached_property
    def whole(self) -> Experts:
        """The same density, as one table over the windows and the differences."""
        shared = np.tile(self.jitter.ravel(), (len(self.precisions), 1))
        return Experts(
            with_differences(self.windows, len(self.jitter)),
            np.hstack([self.precisions, shared]),
            np.hstack([self.scaled_means, np.zeros_like(shared)]),
        )

    def log_densities(self, statics: Ragged, paths: Ragged, utterance: np.ndarray) -> np.ndarray:
        return self.whole.log_densities(statics, paths, utterance)

    def gradient(
        self, statics: Ragged, paths: Ragged, utterance: np.ndarray, weights: np.ndarray
    ) -> Gradient:
        scores, *slopes = self.whole.gradient(statics, paths, utterance, weights)
        return Gradient(scores, *(each[:, : self.precisions.shape[1]] for each in slopes))

    def moments(self, *arguments: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.whole.moments(*arguments, **options)

    def score(self, statics: np.ndarray, path: np.ndarray) -> TrajectoryScore:
        return self.whole.score(statics, path)


def whole(experts: Experts) -> Experts:
    """The one table that gives the experts' density, with jitter experts or without."""
    return experts.whole if isinstance(experts, JitterExperts) else experts
