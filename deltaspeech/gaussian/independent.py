"""The experts read as a conventional HMM reads them: N(Wc; m, P^-1), without Z(s)."""

import numpy as np

from deltaspeech.gaussian.trajectory import LOG_2PI, Experts, Gradient
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import Ragged


class IndependentExperts(Experts):
    def log_densities(self, statics: Ragged, paths: Ragged, utterance: np.ndarray) -> np.ndarray:
        return self.gradient(statics, paths, utterance, np.zeros(len(paths))).scores

    def gradient(
        self, statics: Ragged, paths: Ragged, utterance: np.ndarray, weights: np.ndarray
    ) -> Gradient:
        means, sums = self.scaled_means / self.precisions, np.zeros((2, *self.precisions.shape))
        scores = _residuals(
            self.windows.apply_each(statics).values, statics.offsets[utterance], paths.values,
            paths.offsets, means, self.precisions, weights, sums,
        )  # fmt: skip
        constants = (np.log(self.precisions) - LOG_2PI).sum(1) / 2
        scores += np.bincount(paths.owners, constants[paths.values], len(paths))
        counts = np.bincount(paths.values, weights[paths.owners], len(means))[:, None]
        return Gradient(scores, (counts / self.precisions - sums[1]) / 2 - means * sums[0], sums[0])


@kernel
def _residuals(
    frames: np.ndarray, starts: np.ndarray, paths: np.ndarray, offsets: np.ndarray,
    means: np.ndarray, precisions: np.ndarray, weights: np.ndarray, sums: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Each path's exponent. Adds the weighted residuals and their squares to `sums`."""
    exponents = np.zeros(len(starts))
    for p in range(len(starts)):
        total = 0.0
        for t in range(offsets[p + 1] - offsets[p]):
            frame, g = frames[starts[p] + t], np.uint64(paths[offsets[p] + t])
            for d in range(len(frame)):
                total += precisions[g, d] * (frame[d] - means[g, d]) ** 2
            if weights[p] != 0:
                for d in range(len(frame)):
                    sums[0, g, d] += weights[p] * (frame[d] - means[g, d])
                    sums[1, g, d] += weights[p] * (frame[d] - means[g, d]) ** 2
        exponents[p] = -total / 2
    return exponents
