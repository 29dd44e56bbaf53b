"""Kalman filtering and smoothing, with parameters that may change at every frame.

    x[t] = A x[t-1] + b + w,  w ~ N(0, Q)         the frame's transition model
    y[t] = C x[t] + d + v,    v ~ N(0, diag r)    the frame's observation model

A regime sequence says which of several such models each frame uses. A sequence opens with a
transition whose A is 0, so sequences laid end to end are filtered as one. The covariance P of a
belief N(m, P) does not depend on the frames, so a stack of sequences with the same regimes shares
it: the frames are then (sequences, T, D), and a belief has a row m for each. All matrices are
stored as in `panels`.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.gaussian import panels
from deltaspeech.gaussian.panels import LANES, entry, packed, unpacked
from deltaspeech.gaussian.sums import sums_by, totals_by
from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.lanes import filled, load, load_lane, load_some, store

_SETTLED = 1e-14  # the change in a covariance, as a correlation, under which it has converged
_SINGULAR = 1e-13  # a pivot, over its diagonal entry


class Beliefs(NamedTuple):
    """Gaussians over the k latent values."""

    covariances: np.ndarray  # row by row, as (beliefs, k, panels, lanes), so that users get a view
    means: np.ndarray  # a row for each sequence of the stack


class TransitionModel(NamedTuple):
    """Each regime has its own x[t] = A x[t-1] + b + N(0, Q)."""

    matrix: np.ndarray  # A
    transposed: np.ndarray
    drift: np.ndarray  # b
    noise: np.ndarray  # Q
    size: int  # k

    @classmethod
    def of(
        cls, matrices: np.ndarray, drifts: np.ndarray, covariances: np.ndarray
    ) -> TransitionModel:
        """Pack A (n, k, k), b (n, k) and Q (n, k, k)."""
        arrays = matrices, matrices.mT, drifts, covariances
        matrix, transposed, drift, noise = map(packed, arrays)
        return cls(matrix, transposed, drift, noise, drifts.shape[1])

    def beliefs(self, n: int, stack: int = 1) -> Beliefs:
        """Room for n beliefs, each with a mean for every sequence of the stack. The first is 0."""
        n_panels = self.matrix.shape[1]
        covariances = lanes.empty((n, self.size, n_panels, LANES), np.float64)
        made = Beliefs(covariances, np.empty((n, n_panels, stack, LANES)))
        made.covariances[0] = made.means[0] = 0
        return made


class ObservationModel(NamedTuple):
    """Each regime has its own y[t] = C x[t] + d + N(0, diag r).

    With C / sqrt(r) = U T for orthonormal U, a frame is reduced to at most k numbers,
    z = U' (y - d) / sqrt(r) = T x + white noise, which update a belief one at a time.
    """

    offset: np.ndarray  # d
    scale: np.ndarray  # 1 / sqrt(r)
    basis: np.ndarray  # U
    triangle: np.ndarray  # T
    transposed: np.ndarray
    constant: np.ndarray  # the log of the noise's normaliser

    @classmethod
    def of(
        cls, loadings: np.ndarray, offsets: np.ndarray, variances: np.ndarray
    ) -> ObservationModel:
        """Pack C (n, D, k), d (n, D) and r (n, D). An infinite variance hides its coordinate."""
        scale = variances**-0.5
        basis, triangle = np.linalg.qr(loadings * scale[:, :, None])
        if lacking := triangle.shape[2] - triangle.shape[1]:
            basis = np.pad(basis, [(0, 0), (0, 0), (0, lacking)])
            triangle = np.pad(triangle, [(0, 0), (0, lacking), (0, 0)])
        constant = -np.where(scale > 0, LOG_2PI + np.log(variances), 0).sum(1) / 2
        return cls._make([*map(packed, (offsets, scale, basis, triangle, triangle.mT)), constant])


class RegimeSequence(NamedTuple):
    """Three (N,) int64 arrays give each update's frame, transition and observation model."""

    frame: np.ndarray
    transition: np.ndarray
    observation: np.ndarray

    def take(self, updates: np.ndarray | slice) -> RegimeSequence:
        return RegimeSequence(*(each[updates] for each in self))


class Filtered(NamedTuple):
    """p(x[t] | y up to t), and the log likelihood of all the frames."""

    means: np.ndarray  # (T, k)
    covariances: np.ndarray  # (T, k, k)
    log_likelihood: float


class Smoothed(NamedTuple):
    """p(x[t] | all y), with lag_one[t] = cov(x[t+1], x[t] | all y)."""

    means: np.ndarray  # (T, k)
    covariances: np.ndarray  # (T, k, k)
    lag_one: np.ndarray  # (T - 1, k, k)
    log_likelihood: float


def advance(
    transitions: TransitionModel, observations: ObservationModel, frames: np.ndarray,
    regimes: RegimeSequence, beliefs: Beliefs, source: np.ndarray, target: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """In turn, make belief target[n] from belief source[n] and one frame.

    Returns each frame's log density given its past, and whether it took the steady-state gain.
    """
    frames = np.ascontiguousarray(frames, np.float64)
    stack = frames if frames.ndim == 3 else frames[None]
    scores, steady = np.empty((len(source), len(stack))), np.empty(len(source), np.bool_)
    _filter(*transitions, *observations, stack, *regimes, *beliefs, source, target, scores, steady)
    return scores.T if frames.ndim == 3 else scores[:, 0], steady


def frame_scores(
    transitions: TransitionModel, observations: ObservationModel, frames: np.ndarray,
    regimes: RegimeSequence,
) -> np.ndarray:  # fmt: skip
    """Return the (N,) values of log p(y[t] | y before t), without storing the beliefs."""
    turn, beliefs = np.arange(len(regimes.frame)) & 1, transitions.beliefs(2, *frames.shape[:-2])
    return advance(transitions, observations, frames, regimes, beliefs, turn, 1 - turn)[0]


def _forward(
    transitions: TransitionModel, observations: ObservationModel, frames: np.ndarray,
    regimes: RegimeSequence,
) -> tuple[Beliefs, np.ndarray, Any]:  # fmt: skip
    """Each update's belief, whether it took the steady-state gain, and the log likelihood."""
    slots = np.arange(len(regimes.frame) + 1)
    beliefs = transitions.beliefs(len(slots), *frames.shape[:-2])
    scores, steady = advance(
        transitions, observations, frames, regimes, beliefs, slots[:-1], slots[1:]
    )
    return Beliefs(beliefs.covariances[1:], beliefs.means[1:]), steady, scores.sum(-1)


def _square(covariances: np.ndarray) -> np.ndarray:
    n, k, n_panels, _ = covariances.shape
    return covariances.reshape(n, k, n_panels * LANES)[:, :, :k]


def _marginals(beliefs: Beliefs, k: int, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = unpacked(beliefs.means, k).swapaxes(0, 1)
    return means if frames.ndim == 3 else means[0], _square(beliefs.covariances)


def filtered(
    transitions: TransitionModel, observations: ObservationModel, frames: np.ndarray,
    regimes: RegimeSequence,
) -> Filtered:  # fmt: skip
    """Compute p(x[t] | y up to t)."""
    beliefs, _, log_likelihood = _forward(transitions, observations, frames, regimes)
    return Filtered(*_marginals(beliefs, transitions.size, frames), log_likelihood)


def smoothed(
    transitions: TransitionModel, observations: ObservationModel, frames: np.ndarray,
    regimes: RegimeSequence,
) -> Smoothed:  # fmt: skip
    """Compute p(x[t] | all y) by the Rauch-Tung-Striebel recursion."""
    beliefs, steady, log_likelihood = _forward(transitions, observations, frames, regimes)
    k, lag_one = transitions.size, lanes.empty(beliefs.covariances[1:].shape, np.float64)
    _smooth(*transitions, regimes.transition, steady, *beliefs, lag_one)
    return Smoothed(*_marginals(beliefs, k, frames), _square(lag_one), log_likelihood)


def transition_moments(found: Smoothed, transition: np.ndarray, n: int) -> np.ndarray:
    """Return each transition's expected sum of z z' for z = (x[t], x[t-1], 1).

    The shape is (n, 2k + 1, 2k + 1). An opening transition's x[t-1] belongs to another sequence,
    and means nothing.
    """
    k, means = found.means.shape[1], found.means
    joined = np.column_stack([means, np.roll(means, 1, axis=0), np.ones(len(means))])
    out, lag = sums_by(transition, n, joined, joined), totals_by(transition[1:], n, found.lag_one)
    covariances = np.ascontiguousarray(found.covariances)
    out[:, :k, :k] += totals_by(transition, n, covariances)
    out[:, k:-1, k:-1] += totals_by(transition[1:], n, covariances[:-1])
    out[:, :k, k:-1] += lag
    out[:, k:-1, :k] += lag.mT
    return out


@inline
def _recall(work: np.ndarray, w: int, covariances: np.ndarray, n: int) -> None:
    for b in range(work.shape[1]):
        for i in range(covariances.shape[1]):
            store(work, (w, b, i), load(covariances, (n, i, b)))


@inline
def _keep(covariances: np.ndarray, n: int, work: np.ndarray, w: int, other: int) -> None:
    """Store the mean of two matrices. That of one and its transpose is exactly symmetric."""
    for b in range(work.shape[1]):
        for i in range(covariances.shape[1]):
            store(covariances, (n, i, b), (load(work, (w, b, i)) + load(work, (other, b, i))) * 0.5)


@inline
def _repeat(covariances: np.ndarray, n: int, source: int) -> None:
    for i in range(covariances.shape[1] * covariances.shape[2]):
        store(covariances, (n, 0, i), load(covariances, (source, 0, i)))


@inline
def _same(x: np.ndarray, n: int, m: int) -> bool:
    """Whether the covariances x[n] and x[m] agree to within rounding."""
    for i in range(x.shape[1]):
        for j in range(i + 1):
            change = load_lane(x, (n, i, 0), j) - load_lane(x, (m, i, 0), j)
            scale = load_lane(x, (n, i, 0), i) * load_lane(x, (n, j, 0), j)
            if change * change > _SETTLED**2 * scale:
                return False
    return True


@kernel
def _filter(
    matrix: np.ndarray, transposed: np.ndarray, drift: np.ndarray, noise: np.ndarray, k: int,
    offset: np.ndarray, scale: np.ndarray, basis: np.ndarray, triangle: np.ndarray,
    turned: np.ndarray, constant: np.ndarray, frames: np.ndarray, frame: np.ndarray,
    transition: np.ndarray, observation: np.ndarray, covariances: np.ndarray, means: np.ndarray,
    source: np.ndarray, target: np.ndarray, scores: np.ndarray, steady: np.ndarray,
) -> None:  # fmt: skip
    (stack, n_frames, size), n_panels = frames.shape, matrix.shape[1]
    # Row i of `gains` is cov(z[i], x) given the z before it, and of `echoes` cov(z[i], T x).
    work, only = np.zeros((4,) + matrix.shape[1:]), 0 * k
    belief, moved, gains, echoes = only, only + 1, only + 2, only + 3
    white, surprises = np.empty((1, offset.shape[1], 1, LANES)), np.empty((1,) + means.shape[1:])
    precision, gain, surprise = np.empty(min(k, size)), np.empty(k), np.empty(stack)
    settled, log_det = False, 0.0
    for n in range(len(frame)):
        old, new, s, v = source[n], target[n], transition[n], observation[n]
        alike = (
            n > 0 and old == target[n - 1] and s == transition[n - 1] and v == observation[n - 1]
        )
        steady[n] = settled = settled and alike
        if settled:
            _repeat(covariances, new, old)
        else:
            _recall(work, belief, covariances, old)
            panels.product(work, moved, work, belief, transposed, s, k)
            panels.add_product(work, belief, noise, s, matrix, s, work, moved, k)
            log_det, determinant = 0.0, 1.0
            for i in range(len(precision)):
                for b in range(n_panels):
                    store(work, (gains, b, i), panels.row_product(triangle, v, i, work, belief, b))
                for b in range(n_panels):
                    store(work, (echoes, b, i), panels.row_product(work, gains, i, turned, v, b))
                for j in range(k):
                    gain[j] = entry(work, gains, i, j)
                variance = 1.0 + max(entry(work, echoes, i, i), 0.0)
                precision[i] = 1 / variance
                panels.add_outer(work, belief, gain, -precision[i], work, gains, i)
                determinant *= variance
                if determinant > 1e150 or i == len(precision) - 1:
                    log_det, determinant = log_det + np.log(determinant), 1.0
            panels.transpose(work, moved, work, belief)
            _keep(covariances, new, work, belief, moved)
            settled = alike and _same(covariances, new, old)
        panels.add_product(means, new, drift, s, means, old, transposed, s, stack)
        for u in range(stack):
            start, cost = (u * n_frames + frame[n]) * size, filled(work, 0.0)
            for b in range(offset.shape[1]):
                values = load_some(frames, start + b * LANES, size - b * LANES, 0.0)
                values = (values - load(offset, (v, b, 0))) * load(scale, (v, b, 0))
                store(white, (0, b, 0), values)
                cost += values * values
            for b in range(n_panels):
                z = panels.row_product(white, only, only, basis, v, b)
                store(surprises, (0, b, u), z - panels.row_product(means, new, u, turned, v, b))
                cost -= z * z
            scores[n, u] = constant[v] - (log_det + lanes.total(cost)) / 2
        for i in range(len(precision)):
            for u in range(stack):
                surprise[u] = entry(surprises, only, u, i)
                scores[n, u] -= surprise[u] * surprise[u] * precision[i] / 2
            panels.add_outer(surprises, only, surprise, -precision[i], work, echoes, i)
            panels.add_outer(means, new, surprise, precision[i], work, gains, i)


@kernel
def _smooth(
    matrix: np.ndarray, transposed: np.ndarray, drift: np.ndarray, noise: np.ndarray, k: int,
    transition: np.ndarray, steady: np.ndarray, covariances: np.ndarray, means: np.ndarray,
    lag_one: np.ndarray,
) -> None:  # fmt: skip
    """With G = P[t+1|t]^-1 A P[t|t], each belief gains G' (smoothed - predicted at t + 1) G."""
    work, only, stack = np.zeros((6,) + matrix.shape[1:]), 0 * k, means.shape[2]
    gain, turned, predicted = only, only + 1, only + 2
    reduced, change, moved = only + 3, only + 4, only + 5
    gaps, column, settled = np.empty((1,) + means.shape[1:]), np.empty(k), False
    for t in range(len(means) - 2, -1, -1):
        s = transition[t + 1]
        same_gain = t + 2 < len(means) and steady[t + 1] and steady[t + 2]
        settled = settled and same_gain
        if not same_gain:
            _recall(work, moved, covariances, t)
            panels.product(work, gain, matrix, s, work, moved, k)
            panels.add_product(work, predicted, noise, s, work, gain, transposed, s, k)
            for b in range(work.shape[1]):
                for i in range(k):
                    store(work, (reduced, b, i), load(work, (predicted, b, i)))
            for i in range(k):  # Gauss-Jordan; a direction that is known exactly gets no gain
                for j in range(k):
                    column[j] = entry(work, reduced, j, i)
                pivot, column[i] = column[i], 0.0
                inverse = 1 / pivot if pivot > _SINGULAR * entry(work, predicted, i, i) else 0.0
                panels.add_outer(work, reduced, column, -inverse, work, reduced, i)
                panels.add_outer(work, gain, column, -inverse, work, gain, i)
                for b in range(work.shape[1]):
                    store(work, (reduced, b, i), load(work, (reduced, b, i)) * inverse)
                    store(work, (gain, b, i), load(work, (gain, b, i)) * inverse)
            panels.transpose(work, turned, work, gain)
        for b in range(work.shape[1]):
            for u in range(stack):
                expected = panels.row_product(means, t, u, transposed, s, b) + load(
                    drift, (s, b, 0)
                )
                store(gaps, (0, b, u), load(means, (t + 1, b, u)) - expected)
        panels.add_product(means, t, means, t, gaps, only, work, gain, stack)
        if settled:
            _repeat(covariances, t, t + 1)
            _repeat(lag_one, t, t + 1)
        else:
            _recall(work, moved, covariances, t + 1)
            for b in range(work.shape[1]):
                for i in range(k):
                    store(lag_one, (t, i, b), panels.row_product(work, moved, i, work, gain, b))
                    gap = load(work, (moved, b, i)) - load(work, (predicted, b, i))
                    store(work, (change, b, i), gap)
            panels.product(work, moved, work, change, work, gain, k)
            _recall(work, change, covariances, t)
            panels.add_product(work, change, work, change, work, turned, work, moved, k)
            panels.transpose(work, moved, work, change)
            _keep(covariances, t, work, change, moved)
            settled = same_gain and _same(covariances, t, t + 1)
