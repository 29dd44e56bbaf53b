"""Stochastic gradient ascent on log p(c | s), for experts with full covariances.

The gradient is the data's statistics less the model's. The model's come from the mean trajectory
and one exact sample, which is unbiased and needs no inverse.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np

from deltaspeech.acoustic.algorithms.jitter import difference_covariance
from deltaspeech.acoustic.algorithms.substates import ComponentAlignment, count_frames
from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.gaussian.block_banded import padded, unpadded
from deltaspeech.gaussian.full_trajectory import FullExperts
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.lanes import load, store
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards

_MOST_PARTS, _LEAST_PART = 24, 2000  # the steps in a pass over the data, and the frames in one
_OWN_RATE, _MEAN_RATE, _SHARED_RATE = 0.01, 0.02, 0.02
_WARM_UP = 5  # steps
_MOMENTUM, _MEMORY = 0.8, 0.98  # Adam's two decay rates
_MEAN_PRIOR = 0.075  # the strength of the prior on a mean, over that on a precision
# At the start, the shares of their precisions that the HMM's Gaussians and the differences give.
_FIRST_OWN, _FIRST_JITTER = 0.5, 0.25


class Variables(NamedTuple):
    """What the optimiser moves. All start at zero, and n is windows * D."""

    roots: np.ndarray  # (experts, n, n) E
    means: np.ndarray  # (experts, n) d
    left: np.ndarray  # (n, n) H - I
    right: np.ndarray  # (n, n) G - I
    stretch: np.ndarray  # (n, n) M
    jitter: np.ndarray  # (differences * D, differences * D) J - I


class Statistics(NamedTuple):
    """The model's expected sums less the data's."""

    scatter: np.ndarray  # (experts, n, n) of (o - m)(o - m)'
    sums: np.ndarray  # (experts, n) of o
    jitter: np.ndarray  # of the differences' products


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * values[..., None, :] ** exponent @ vectors.mT


def _whitening(covariance: np.ndarray) -> np.ndarray:
    """The matrix that whitens and keeps each column most like itself, whatever its units."""
    deviations = np.sqrt(np.diag(covariance))
    return _power(covariance / np.outer(deviations, deviations), -0.5) / deviations


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``stack @ matrix``, as one product."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


def _summed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``(left.mT @ right).sum(0)``, as one product."""
    return left.reshape(-1, left.shape[-1]).T @ right.reshape(-1, right.shape[-1])


class Coordinates:
    """Experts as departures from an HMM's Gaussians, where the pooled covariance is white.

    There P = A'A for A = H (A0 + E) G, and m = m0 + M m0 + d. A0 and m0 are the HMM's. E and d are
    each expert's own. H, G and M are shared: they learn how every Gaussian of an HMM must change
    under Z(s), so that a rare state need not. The jitter expert's precision is J'J.
    """

    def __init__(
        self, windows: Windows, anchor: FullMixtures, counts: np.ndarray, differences: np.ndarray,
        dtype: np.dtype,
    ) -> None:  # fmt: skip
        shares = counts / counts.sum()
        white = _whitening(np.tensordot(shares, anchor.variances, 1))
        self.windows, self.means = windows, anchor.means.astype(dtype)
        self.centred = ((anchor.means - shares @ anchor.means) @ white.T).astype(dtype)
        self.roots = _power(white @ anchor.variances @ white.T, -0.5).astype(dtype)
        self.colour = np.linalg.inv(white).astype(dtype)
        self.white = (_FIRST_OWN**0.5 * white).astype(dtype)
        self.jitter = (_FIRST_JITTER**0.5 * _whitening(differences)).astype(dtype)

    def origin(self) -> Variables:
        shared = [self.white] * 3
        like = self.roots, self.means, *shared, self.jitter
        return Variables(*(np.zeros(each.shape, each.dtype) for each in like))

    def at(self, x: Variables) -> _Point:
        identity = np.eye(len(x.left), dtype=x.left.dtype)
        left, right = identity + x.left, (identity + x.right) @ self.white
        own = self.roots + x.roots
        inner = _times(own, right)
        outer = left.T @ left @ inner
        jitter = self.jitter + x.jitter @ self.jitter
        means = self.means + (x.means + self.centred @ x.stretch.T) @ self.colour.T
        experts = FullExperts(self.windows, inner.mT @ outer, means, jitter.T @ jitter)
        return _Point(self, experts, left, right, own, inner, outer, jitter)


@dataclass(frozen=True)
class _Point:
    """The experts at some variables, and the products that their gradient needs again."""

    coordinates: Coordinates
    experts: FullExperts
    left: np.ndarray  # H
    right: np.ndarray  # G, after the whitening
    own: np.ndarray  # A0 + E
    inner: np.ndarray  # (A0 + E) G
    outer: np.ndarray  # H'H (A0 + E) G
    jitter: np.ndarray  # J, after the whitening

    def gradient(self, excess: Statistics) -> Variables:
        """By the chain rule, from d/dP = scatter / 2 and d/dm = -P sums."""
        base, by_inner = self.coordinates, self.outer @ excess.scatter
        by_means = -(self.experts.precisions @ excess.sums[:, :, None])[:, :, 0] @ base.colour
        return Variables(
            _times(by_inner, self.right.T),
            by_means,
            self.left @ (self.inner @ excess.scatter @ self.inner.mT).sum(0),
            _summed(self.own, by_inner) @ base.white.T,
            by_means.T @ base.centred,
            self.jitter @ excess.jitter @ base.jitter.T,
        )


def ascend_full(
    chosen: Shards[ComponentAlignment], windows: Windows, anchor: FullMixtures, differences: int,
    n_iter: int, prior_frames: float, seed: int,
) -> tuple[FullExperts, list[float]]:  # fmt: skip
    """Take `n_iter` steps of Adam from the anchor, each on a part of the data.

    Returns the experts, and each part's log density per frame before its step.
    """
    counts, dtype = chosen.sum(count_frames, len(anchor.means)), next(chosen.map(_dtype))
    start = windows, anchor, counts, difference_covariance(chosen, differences)
    coordinates, n_frames = Coordinates(*start, dtype), int(counts.sum())
    n_parts = min(max(n_frames // _LEAST_PART, 1), _MOST_PARTS)
    x, momentum, squares = (coordinates.origin() for _ in range(3))
    rates = _OWN_RATE, _MEAN_RATE, *[_SHARED_RATE] * 4
    priors = prior_frames, _MEAN_PRIOR * prior_frames, *[0.0] * 4
    curve: list[float] = []
    for step in track(range(n_iter), "Gradient ascent", n_iter):
        point = coordinates.at(x)
        draws = chosen.map(_draw, point.experts, n_parts, step, seed)
        total, frames, excess = _accumulated(draws, point.experts)
        if not frames:
            continue
        curve.append(total / frames)
        # The rate falls to zero, so that the last steps average the samples' noise away.
        pace = min((step + 1) / _WARM_UP, 1.0, 1.5 * (1 - step / n_iter))
        for *arrays, rate, prior in zip(
            x, point.gradient(excess), momentum, squares, rates, priors
        ):
            values, slope, first, second = (each.ravel() for each in arrays)
            _adam(values, slope, first, second, n_frames / frames, prior, pace * rate, len(curve))
    exact = Coordinates(*start, np.dtype(np.float64))
    return exact.at(Variables(*(each.astype(np.float64) for each in x))).experts, curve


def _dtype(chosen: ComponentAlignment) -> np.dtype:
    return chosen.statics.values.dtype


class _Draw(NamedTuple):
    """One utterance's log density and path, and what the model expects in place of its statics."""

    score: float
    path: np.ndarray
    statics: np.ndarray  # (T, D)
    departures: np.ndarray  # (2, T, D) the mean less the statics, and a sample less the mean


def _draw(
    chosen: ComponentAlignment, experts: FullExperts, n_parts: int, step: int, seed: int
) -> list[_Draw]:
    """Take this step's part of a shard. Any `n_parts` steps in a row from 0 cover it once."""
    epoch, part = divmod(step, n_parts)
    own = crc32(chosen.components.values.data)
    rng = np.random.default_rng([seed, own, epoch])
    parts = (rng.permutation(len(chosen.utterance)) + rng.integers(n_parts)) % n_parts
    rng, draws = np.random.default_rng([seed, own, epoch, part]), []
    for item in np.flatnonzero(parts == part).tolist():
        statics, path = chosen.statics[chosen.utterance[item]], chosen.components[item]
        noise = rng.standard_normal((1, *statics.shape), np.float32)
        score, departures = experts.departures(statics, path, noise)
        draws.append(_Draw(score, path, statics, departures))
    return draws


def _accumulated(
    shards: Iterator[list[_Draw]], experts: FullExperts
) -> tuple[float, int, Statistics]:
    """The total log density, the number of frames, and the statistics."""
    (n_experts, n), dtype = experts.means.shape, experts.means.dtype
    sums = np.zeros((n_experts, n + 1, *padded(experts.means[0], dtype).shape), dtype)
    jitter, total, frames = np.zeros_like(experts.jitter), 0.0, 0
    for draws in filter(None, shards):
        scores, paths, statics, departures = zip(*draws)
        path = np.concatenate(paths)
        each = Ragged.of([*statics, *(d[0] for d in departures), *(d[1] for d in departures)])
        values = experts.all_windows.apply_each(each).values.astype(dtype, copy=False)
        values = values.reshape(3, len(path), -1)
        values[0, :, :n] -= experts.means[path]
        values[1] += values[0]
        _add_excess(padded(values[:, :, :n], dtype), path, sums)
        seen, mean, sample = values[:, :, n:]
        jitter += mean.T @ mean + sample.T @ sample - seen.T @ seen
        total, frames = total + sum(scores), frames + len(path)
    sums = unpadded(sums, n)
    return total, frames, Statistics(sums[:, :n], sums[:, n], jitter)


@kernel
def _add_excess(values: np.ndarray, path: np.ndarray, sums: np.ndarray) -> None:
    """`values` holds the data less m, the mean trajectory less m, and a sample less that mean."""
    n = sums.shape[1] - 1
    for t in range(len(path)):
        g = np.int64(path[t])
        for v in range(sums.shape[2]):
            seen, mean = load(values, (0, t, v)), load(values, (1, t, v))
            sample = load(values, (2, t, v))
            for a in range(n):
                expected = mean * values[1, t, 0, a] + sample * values[2, t, 0, a]
                excess = expected - seen * values[0, t, 0, a]
                store(sums, (g, a, v), load(sums, (g, a, v)) + excess)
            store(sums, (g, n, v), load(sums, (g, n, v)) + mean - seen)


@kernel
def _adam(
    x: np.ndarray, slopes: np.ndarray, momentum: np.ndarray, squares: np.ndarray, factor: float,
    prior: float, rate: float, count: int,
) -> None:  # fmt: skip
    """One step of Adam up the gradient factor * slopes - prior * x."""
    real = x.dtype.type
    step = real(rate * np.sqrt(1 - _MEMORY**count) / (1 - _MOMENTUM**count))
    for i in range(len(x)):
        slope = real(factor) * slopes[i] - real(prior) * x[i]
        momentum[i] += real(1 - _MOMENTUM) * (slope - momentum[i])
        squares[i] += real(1 - _MEMORY) * (slope * slope - squares[i])
        x[i] += step * momentum[i] / (np.sqrt(squares[i]) + real(1e-3))
