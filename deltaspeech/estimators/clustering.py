"""Clustering of frames into states, independent of the columns' units and the states' sizes.

k-means alone splits large states and noise columns before it separates small states. Here it only
over-segments the frames, and the clusters are then merged by likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, xlogy

_SEEDING_TRIALS = 8
_LLOYD_ITERATIONS = 3
_RATIO_TOLERANCE = 9.0  # over sqrt(pairs): three standard errors of a Gaussian's quantile ratio
_MIN_VARIANCE = 1e-6  # in units of the noise variance


class FrameSample(NamedTuple):
    """Sampled frames, each with its predecessor and its inverse sampling probability."""

    frames: np.ndarray  # (N, D)
    previous_frames: np.ndarray  # (N, D)
    weights: np.ndarray  # (N,)

    def project(self, matrix: np.ndarray) -> FrameSample:
        return FrameSample(self.frames @ matrix, self.previous_frames @ matrix, self.weights)


class Partition(NamedTuple):
    log_likelihood: float
    states: np.ndarray  # (N,)
    deviations: np.ndarray  # (D,) pooled within the components


class _Moments(NamedTuple):
    """The weight, mean and sum of squared deviations of each cluster."""

    counts: np.ndarray  # (C, 1)
    means: np.ndarray  # (C, D)
    scatters: np.ndarray  # (C, D)

    @classmethod
    def from_labels(cls, points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> _Moments:
        members = (labels == np.arange(labels.max() + 1)[:, None]) * weights
        counts = members.sum(1, keepdims=True).clip(1e-12)
        means = members @ points / counts
        return cls(counts, means, members @ (points - means[labels]) ** 2)

    def select(self, indices: int | np.ndarray) -> _Moments:
        return _Moments(self.counts[indices], self.means[indices], self.scatters[indices])

    def combine(self, other: _Moments) -> _Moments:
        """Return the moments of the unions of the clusters, with broadcasting."""
        counts = self.counts + other.counts
        shift = other.means - self.means
        fraction = other.counts / counts
        scatters = self.scatters + other.scatters + self.counts * fraction * shift**2
        return _Moments(counts, self.means + fraction * shift, scatters)

    def compute_costs(self, prior_variance: np.ndarray | float) -> np.ndarray:
        """Return n log sqrt|S| for each cluster, with two frames of the prior variance in S."""
        variances = (self.scatters + 2 * prior_variance) / (self.counts + 2)
        return self.counts[..., 0] * np.log(variances).sum(-1) / 2


def estimate_noise_scale(
    differences: np.ndarray, default: np.ndarray, fraction: float = 0.1
) -> np.ndarray:
    """Estimate each column's standard deviation within a state from (N, D) frame differences.

    The quantile at a small `fraction` ignores pairs of frames from different states. Where it is
    0, as in a discrete column, the (D,) `default` is returned.
    """
    if not len(differences):
        return default
    index = int(fraction * len(differences))
    quantile = np.sort(abs(differences).T)[:, index]
    scale = quantile / (np.sqrt(2) * ndtri(0.5 + fraction / 2))
    return np.where(scale > 1e-9 * default, scale, default)


def estimate_mode_scale(differences: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Return (D,) factors that are 1 for unimodal columns, and small for separated modes.

    `differences` are between random pairs of frames. Modes shrink their low quantile relative to
    their upper quartile, but only about 2.5 times at ten standard deviations. That ratio is cubed.
    """
    ratios = estimate_noise_scale(differences, default) / estimate_noise_scale(
        differences, default, 0.75
    )
    threshold = 1 - _RATIO_TOLERANCE / np.sqrt(max(len(differences), 1))
    return np.where(ratios < threshold, ratios**3, 1.0)


def compute_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the (C, N) squared distances, less each point's squared norm."""
    distances = -2 * centers @ points.T
    distances += np.einsum("cd,cd->c", centers, centers)[:, None]
    return distances


def run_k_means(
    points: np.ndarray, cluster_count: int, n_iter: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each point's cluster after greedy k-means++ seeding and `n_iter` Lloyd iterations."""
    labels = np.zeros(len(points), np.int64)
    if cluster_count == 1 or len(points) < 2:
        return labels
    norms = np.einsum("nd,nd->n", points, points)
    nearest = compute_distances(points, points[rng.integers(len(points), size=1)])[0]
    for cluster, draws in enumerate(rng.random((cluster_count - 1, _SEEDING_TRIALS)), 1):
        mass = np.cumsum(np.maximum(nearest + norms, 0))
        centers = points[np.searchsorted(mass, draws * mass[-1])]
        trials = np.minimum(compute_distances(points, centers), nearest)
        best_trial = trials[(trials - nearest).sum(1).argmin()]
        labels[best_trial < nearest] = cluster
        nearest = best_trial
    for _ in range(n_iter):
        previous_labels = labels
        labels = compute_distances(points, compute_centers(points, labels)).argmin(0)
        if (labels == previous_labels).all():
            break
    return labels


def compute_centers(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each non-empty cluster, in the order of the labels."""
    members = (labels == np.flatnonzero(np.bincount(labels))[:, None]).astype(np.float64)
    return members @ points / members.sum(1, keepdims=True)


def score_columns(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column's mean log likelihood, up to a constant, with a Gaussian per label."""
    counts, _, scatters = _Moments.from_labels(points, np.ones(len(points)), labels)
    return -(counts * np.log((scatters + 2) / (counts + 2))).sum(0) / (2 * len(points))


def partition_frames(
    sample: FrameSample, scale: np.ndarray, n_states: int, n_mix: int, rng: np.random.Generator
) -> Partition:
    """Assign frames to states, and score the assignment as the path of an HMM.

    Parameters
    ----------
    sample
        The frames, in units of the noise's standard deviation.
    scale
        (D,) divisors of the columns for k-means. They do not affect the scoring.
    n_states, n_mix
        The clusters are merged into ``n_states * n_mix`` components, and those into states.
    rng
        The generator for k-means.
    """
    frames, previous_frames, weights = sample
    points = frames / scale
    labels = run_k_means(points, 2 * n_states * n_mix + 8, _LLOYD_ITERATIONS, rng)
    centers = compute_centers(points, labels)
    labels = compute_distances(points, centers).argmin(0)
    moments = _Moments.from_labels(frames, weights, labels)
    previous_distances = compute_distances(previous_frames / scale, centers[: labels.max() + 1])
    prior_variance = moments.scatters.sum(0) / weights.sum() + _MIN_VARIANCE

    component_map = _merge_clusters(moments, n_states * n_mix, prior_variance)
    components = component_map[labels]
    bigrams = np.zeros((component_map.max() + 1,) * 2)
    np.add.at(bigrams, (component_map[previous_distances.argmin(0)], components), weights)
    state_map = _group_components(bigrams, n_states, n_mix)
    log_prior = xlogy(bigrams, bigrams / bigrams.sum(1, keepdims=True).clip(1e-12)).sum()
    merged = _Moments.from_labels(frames, weights, components)
    deviations = np.sqrt(merged.scatters.sum(0) / weights.sum() + _MIN_VARIANCE)
    log_likelihood = log_prior - merged.compute_costs(1.0).sum()
    return Partition(log_likelihood, state_map[components], deviations)


def _merge_clusters(moments: _Moments, target_count: int, prior_variance: np.ndarray) -> np.ndarray:
    """Greedily merge the pair that loses the least mixture likelihood. Return the label map."""

    def compute_costs(clusters: _Moments) -> np.ndarray:
        counts = clusters.counts[..., 0]
        return clusters.compute_costs(prior_variance) - counts * np.log(counts)

    def compute_losses(index: int) -> np.ndarray:
        losses = compute_costs(moments.select(index).combine(moments)) - costs - costs[index]
        losses[label_map != indices] = np.inf
        losses[index] = np.inf
        return losses

    costs = compute_costs(moments)
    indices = np.arange(len(costs))
    label_map = indices.copy()
    losses = np.array([compute_losses(index) for index in range(len(costs))])
    for _ in range(len(costs) - target_count):
        target, source = divmod(int(losses.argmin()), len(costs))
        union = moments.select(target).combine(moments.select(source))
        moments.counts[target], moments.means[target], moments.scatters[target] = union
        costs[target] = compute_costs(union)
        label_map[label_map == source] = target
        losses[source] = losses[:, source] = np.inf
        losses[target] = losses[:, target] = compute_losses(target)
    return np.unique(label_map, return_inverse=True)[1]


def _group_components(bigrams: np.ndarray, n_states: int, n_mix: int) -> np.ndarray:
    """Group components into states by their (C, C) transition counts. Return the state map.

    The components of one state have the same distributions of successors and of predecessors, so
    pooling their counts loses no likelihood.
    """
    profiles = np.hstack([bigrams, bigrams.T])

    def compute_costs(counts: np.ndarray) -> np.ndarray:
        return xlogy(counts.sum(-1), counts.sum(-1)) - xlogy(counts, counts).sum(-1)

    def compute_losses(index: int) -> np.ndarray:
        losses = compute_costs(profiles + profiles[index]) - costs - costs[index]
        # Where transitions give no evidence, prefer states of at most n_mix components.
        losses += len(profiles) * (sizes + sizes[index] > n_mix)
        losses[sizes == 0] = np.inf
        losses[index] = np.inf
        return losses

    state_map = np.arange(len(profiles))
    if len(profiles) <= n_states:
        return state_map
    costs = compute_costs(profiles)
    sizes = np.ones(len(profiles), np.int64)
    losses = np.array([compute_losses(index) for index in range(len(profiles))])
    for _ in range(len(profiles) - n_states):
        target, source = divmod(int(losses.argmin()), len(profiles))
        profiles[target] += profiles[source]
        costs[target] = compute_costs(profiles[target])
        sizes[target] += sizes[source]
        sizes[source] = 0
        state_map[state_map == source] = target
        losses[source] = losses[:, source] = np.inf
        losses[target] = losses[:, target] = compute_losses(target)
    return np.unique(state_map, return_inverse=True)[1]
