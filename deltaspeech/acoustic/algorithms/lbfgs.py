"""Gradient ascent on a table of experts, for any objective that gives d/dP and d/d(Pm)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.progress import report

Objective = Callable[[Experts], tuple[float, np.ndarray, np.ndarray]]

_RANGE = 7.0  # the log of the factor by which a precision may leave the anchor's, either way
_MEMORY = 8


class Coordinates:
    """The optimiser's variables are log P and P (m - m0), in standard errors about the anchor.

    A Gaussian prior worth `prior_frames` frames holds the experts near the anchor.
    """

    def __init__(self, anchor: Experts, counts: np.ndarray, prior_frames: float) -> None:
        self.anchor, evidence = anchor, (counts + prior_frames + 1)[:, None]
        self.centre, self.root = anchor.scaled_means / anchor.precisions, np.sqrt(anchor.precisions)
        self.unit = np.array([2**0.5, 1.0])[:, None, None] / np.sqrt(evidence)
        self.stiffness = prior_frames / evidence

    def of(self, experts: Experts) -> np.ndarray:
        pull = (experts.scaled_means - experts.precisions * self.centre) / self.root
        return np.stack([np.log(experts.precisions / self.anchor.precisions), pull]) / self.unit

    def experts(self, x: np.ndarray) -> Experts:
        log_ratio, pull = x * self.unit
        precisions = self.anchor.precisions * np.exp(log_ratio.clip(-_RANGE, _RANGE))
        scaled_means = pull * self.root + precisions * self.centre
        return replace(self.anchor, precisions=precisions, scaled_means=scaled_means)

    def evaluate(self, objective: Objective, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective plus the log prior, and its gradient in these coordinates."""
        experts = self.experts(x)
        value, by_precision, by_mean = objective(experts)
        free = np.abs(x[0] * self.unit[0]) < _RANGE
        by_log = (by_precision + by_mean * self.centre) * experts.precisions * free
        slope = np.stack([by_log, by_mean * self.root]) * self.unit - self.stiffness * x
        return value - np.vdot(x, self.stiffness * x) / 2, slope


def ascend(
    objective: Objective, start: Experts, coordinates: Coordinates, n_iter: int
) -> tuple[Experts, list[float]]:
    """Run L-BFGS, and return the experts and the penalised objective after each iteration."""
    x, values = lbfgs(lambda x: coordinates.evaluate(objective, x), coordinates.of(start), n_iter)
    return coordinates.experts(x), values


def lbfgs(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]], x: np.ndarray, n_iter: int
) -> tuple[np.ndarray, list[float]]:
    """Maximise by L-BFGS. scipy's version spends longer on bookkeeping than these objectives."""
    (value, slope), values, scale = evaluate(x), [], 1.0
    pairs: list[tuple[np.ndarray, np.ndarray, float]] = []
    for iteration in range(n_iter):
        report("Gradient ascent", iteration, n_iter)
        step, factors = slope.copy(), []
        for moved, change, curvature in reversed(pairs):
            factors.append(np.vdot(moved, step) / curvature)
            step -= factors[-1] * change
        step *= scale
        for (moved, change, curvature), factor in zip(pairs, reversed(factors)):
            step += (factor - np.vdot(change, step) / curvature) * moved
        for _ in range(12):
            new_value, new_slope = evaluate(x + step)
            if new_value > value:
                break
            step /= 3
        else:
            break
        change = slope - new_slope
        if (curvature := float(np.vdot(step, change))) > 0:
            pairs = [*pairs[1 - _MEMORY :], (step, change, curvature)]
            scale = curvature / float(np.vdot(change, change))
        x, value, slope = x + step, new_value, new_slope
        values.append(float(value))
    report("Gradient ascent", n_iter, n_iter)
    return x, values
