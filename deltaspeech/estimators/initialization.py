"""What precedes Baum-Welch: centring the frames, and assigning a sample of them to components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.estimators.clustering import (
    FrameSample,
    compute_centers,
    compute_distances,
    estimate_mode_scale,
    estimate_noise_scale,
    partition_frames,
    run_k_means,
    score_columns,
)
from deltaspeech.runtime.ragged import Ragged

_FRAMES_PER_COMPONENT = 128
_MIN_SAMPLE_FRAMES = 1024
_DISTANT_FRAMES = 32  # added to a uniform sample, which would miss a rare state
_BLOCK_FRAMES = 8192
_MIN_COLUMN_GAIN = 0.5  # nats per frame; speech, whose changes are gradual, gains less
_MAX_RESCALINGS = 3
_RESCALING_RATIO = 2.0  # a smaller change in the columns' relative scales needs no new partition
_DYNAMICS_WINDOW = np.arange(-10, 11)  # the frame offsets over which lagged products are averaged


class Assignment(NamedTuple):
    """A sample of the training frames, and a label for each."""

    frames: np.ndarray
    labels: np.ndarray


def center_frames(data: list[Ragged]) -> tuple[np.ndarray, np.ndarray]:
    """Subtract a median frame in place. Return it, and each column's variance (1 if constant)."""
    sample = np.concatenate([shard.values[:: 1 + len(shard.values) // 16] for shard in data])
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    count = sum(len(shard.values) for shard in data)
    sums, squares = np.zeros((2, len(origin)))
    for shard in data:
        values = np.subtract(shard.values, origin, out=shard.values)
        sums += np.einsum("td->d", values)
        squares += np.einsum("td,td->d", values, values)
    if not np.isfinite(squares).all():
        raise InputError(f"column {np.argmax(squares)}: the values are too large to square")
    variance = squares / count - (sums / count) ** 2
    return origin, np.where(variance > 1e-280, variance, 1.0)


def segment_sequences(
    shards: Sequence[Ragged],
    n_states: int,
    n_mix: int,
    deviations: np.ndarray,
    rng: np.random.Generator,
) -> Assignment:
    """Assign frames to left-to-right states, by equal segments or by the largest changes.

    Parameters
    ----------
    shards
        The sequences.
    n_states, n_mix
        The model's size.
    deviations
        The standard deviations of the leading columns, which are the only ones compared.
    rng
        The generator for sampling.
    """
    sample_size = _get_sample_size(n_states * n_mix)
    segmentation = _segment_at_changes(shards, n_states, deviations, sample_size)
    if segmentation is not None:
        return segmentation
    frames, states = [], []
    for shard, indices in zip(shards, _sample_indices(shards, sample_size, rng)):
        owners = np.searchsorted(shard.offsets, indices, "right") - 1
        frames.append(shard.values[indices])
        states.append((indices - shard.offsets[owners]) * n_states // shard.lengths[owners])
    return Assignment(np.concatenate(frames), np.concatenate(states))


def _segment_at_changes(
    shards: Sequence[Ragged], n_states: int, deviations: np.ndarray, sample_size: int
) -> Assignment | None:
    """Split some sequences at their largest differences, if that clearly beats equal parts."""
    step = 1 + 4 * sum(len(shard.values) for shard in shards) // sample_size
    sequences = [frames for shard in shards for frames in shard]
    step = min(step, max(len(sequences) // 4, 1))
    sample = Ragged.of(sequences[step // 2 :: step])
    if n_states == 1 or sample.lengths.min() < n_states:
        return None
    points = sample.values[:, : len(deviations)]
    differences = np.diff(points, axis=0, prepend=points[:1])
    scale = estimate_noise_scale(differences[1 :: 1 + len(points) // sample_size], deviations)
    changes = sample.like(np.square(differences) @ scale**-2)
    change_states, equal_states = [], []
    for sizes in changes:
        boundaries = np.sort(np.argpartition(-sizes[1:], n_states - 2)[: n_states - 1])
        change_states.append(np.searchsorted(boundaries, np.arange(len(sizes))))
        equal_states.append(np.arange(len(sizes)) * n_states // len(sizes))
    states = np.concatenate(change_states)
    points = points / scale
    gains = score_columns(points, states) - score_columns(points, np.concatenate(equal_states))
    if gains.sum() <= 0 or gains.max() < _MIN_COLUMN_GAIN:
        return None
    return Assignment(sample.values, states)


def cluster_frames(
    shards: Sequence[Ragged],
    n_states: int,
    n_mix: int,
    deviations: np.ndarray,
    covariance: str,
    rng: np.random.Generator,
) -> Assignment:
    """Assign frames to ergodic states: the most likely of several partitions.

    Parameters
    ----------
    shards, n_states, n_mix, deviations, rng
        As for `segment_sequences`.
    covariance
        With ``"full"``, a partition along the principal axes of the noise is tried too.
    """
    frames, sample = _sample_frame_pairs(shards, n_states * n_mix, deviations, rng)
    if n_states == 1:
        return Assignment(frames, np.zeros(len(frames), np.int64))
    # Consecutive frames give the noise scale if states persist. Random pairs do not favour a
    # column that merely drifts, and their quantiles reveal a column with several modes.
    ones = np.ones(len(deviations))
    random_differences = sample.frames - rng.permutation(sample.frames)
    marginal_scale = estimate_noise_scale(random_differences, ones, 0.75)
    marginal_scale *= estimate_mode_scale(random_differences, ones)
    candidates = [(sample, ones), (sample, marginal_scale)]
    if covariance == "full":
        differences = sample.frames - sample.previous_frames
        directions = differences / np.linalg.norm(differences, axis=1, keepdims=True).clip(1e-12)
        rotated = sample.project(np.linalg.eigh(directions.T @ directions).eigenvectors)
        scale = estimate_noise_scale(rotated.frames - rotated.previous_frames, ones)
        candidates.append((rotated, scale))
    trials = [(partition_frames(*pair, n_states, n_mix, rng), *pair) for pair in candidates]
    best, sample, scale = max(trials, key=lambda trial: trial[0].log_likelihood)
    # If states change at most frames, both scales are too large. The partition gives a better one.
    for _ in range(_MAX_RESCALINGS):
        if np.ptp(np.log(best.deviations / scale)) < np.log(_RESCALING_RATIO):
            break
        scale = best.deviations
        partition = partition_frames(sample, scale, n_states, n_mix, rng)
        if partition.log_likelihood <= best.log_likelihood:
            break
        best = partition
    return Assignment(frames, best.states)


def _sample_frame_pairs(
    shards: Sequence[Ragged], component_count: int, deviations: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, FrameSample]:
    """Sample frames uniformly, and add those that are farthest from the sample's clusters.

    Returns the whole frames, and their leading columns in units of the noise scale.
    """

    def gather_frames(indices: list[np.ndarray], lag: int) -> np.ndarray:
        blocks = [shard.values[rows - lag] for shard, rows in zip(shards, indices)]
        return np.concatenate(blocks)[:, :width]

    width = len(deviations)
    sizes = [len(shard.values) for shard in shards]
    sample_size = _get_sample_size(component_count)
    indices = _sample_indices(shards, sample_size, rng)
    points = gather_frames(indices, 0)
    scale = estimate_noise_scale(points - gather_frames(indices, 1), deviations)
    weights = np.ones(len(points))
    if len(points) < sum(sizes):
        points = points / scale
        centers = compute_centers(points, run_k_means(points, 2 * component_count, 0, rng))
        distances = np.concatenate([_measure_distances(shard, scale, centers) for shard in shards])
        offsets = np.cumsum([0, *sizes])
        weights = np.zeros(len(distances))
        weights[np.concatenate([rows + offset for rows, offset in zip(indices, offsets)])] = 1
        weights[np.argpartition(-distances, _DISTANT_FRAMES)[:_DISTANT_FRAMES]] = sample_size / len(
            distances
        )
        indices = [np.flatnonzero(block) for block in np.split(weights, offsets[1:-1])]
        weights = weights[weights > 0]
    frames = np.concatenate([shard.values[rows] for shard, rows in zip(shards, indices)])
    return frames, FrameSample(
        frames[:, :width] / scale, gather_frames(indices, 1) / scale, weights
    )


def _measure_distances(shard: Ragged, scale: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each scaled frame's squared distance to the nearest centre."""
    distances = []
    for start in range(0, len(shard.values), _BLOCK_FRAMES):
        points = shard.values[start : start + _BLOCK_FRAMES, : len(scale)] / scale
        norms = np.einsum("nd,nd->n", points, points)
        distances.append(compute_distances(points, centers).min(0) + norms)
    return np.concatenate(distances)


def cluster_residuals(
    shards: Sequence[Ragged],
    n_states: int,
    n_mix: int,
    deviations: np.ndarray,
    covariance: str,
    rng: np.random.Generator,
) -> Assignment:
    """Do as `cluster_frames` on x[t] - a x[t-1], for rows (x[t], x[t-1], ...).

    That residual changes with the state at once, whereas x[t] approaches the new mean slowly.
    Each column's a is the median ratio of consecutive differences, weighted towards the large
    differences that follow a change of state.
    """
    size = len(deviations)
    pairs = []
    for shard, indices in zip(shards, _sample_indices(shards, 4 * _MIN_SAMPLE_FRAMES, rng)):
        rows = shard.values[np.stack([indices, indices - 1])]
        pairs.append((rows[..., :size] - rows[..., size : 2 * size]) / deviations)
    current, previous = np.concatenate(pairs, axis=1)
    ratios = current * previous / (previous**2 + 1e-24)
    weights = previous**4 + 1e-48
    slopes = np.quantile(ratios, 0.5, axis=0, weights=weights, method="inverted_cdf")
    extended = []
    for shard in shards:
        residuals = shard.values[:, :size] - slopes * shard.values[:, size : 2 * size]
        extended.append(shard.like(np.hstack([residuals, shard.values])))
    frames, states = cluster_frames(extended, n_states, n_mix, deviations, covariance, rng)
    return Assignment(np.ascontiguousarray(frames[:, size:]), states)


def cluster_dynamics(
    shards: Sequence[Ragged],
    n_states: int,
    n_mix: int,
    order: int,
    deviations: np.ndarray,
    rng: np.random.Generator,
) -> Assignment:
    """Assign lagged frames to ergodic states by the log variance and autocorrelations near each.

    Parameters
    ----------
    shards
        Rows (x[t], x[t-1], ..., x[t-order], ...).
    n_states, n_mix, deviations, rng
        As for `segment_sequences`.
    order
        The number of lags in a row.
    """
    frames, features = [], []
    sample_size = _get_sample_size(n_states * n_mix)
    for shard, indices in zip(shards, _sample_indices(shards, sample_size, rng)):
        windows = shard.values.take(indices[:, None] + _DYNAMICS_WINDOW, axis=0, mode="clip")
        lags = windows[..., : (order + 1) * len(deviations)]
        lags = lags.reshape(*windows.shape[:2], order + 1, len(deviations)) / deviations
        lags -= lags.mean(1, keepdims=True)
        energies = np.square(lags).mean(1) + 1e-12
        statistics = (lags * lags[:, :, :1]).mean(1) / np.sqrt(energies * energies[:, :1])
        statistics[:, 0] = np.log(energies[:, 0]) / 2
        frames.append(shard.values[indices])
        features.append(statistics)
    points = np.concatenate(features).reshape(-1, (order + 1) * len(deviations))
    return Assignment(np.concatenate(frames), run_k_means(points, n_states, 20, rng))


def assign_components(
    assignment: Assignment, n_mix: int, deviations: np.ndarray, rng: np.random.Generator
) -> Assignment:
    """Cluster each state's frames, and relabel them as ``state * n_mix + component``."""
    frames, states = assignment
    if n_mix == 1:
        return assignment
    groups = {state: frames[states == state, : len(deviations)] for state in np.unique(states)}
    differences = np.concatenate([points - rng.permutation(points) for points in groups.values()])
    # A frame that the permutation paired with itself would count as evidence of a mode.
    differences = differences[differences.any(1)][
        :: 1 + len(differences) // (2 * _MIN_SAMPLE_FRAMES)
    ]
    scale = deviations * estimate_mode_scale(differences, deviations)
    components = states * n_mix
    for state, points in groups.items():
        components[states == state] += run_k_means(points / scale, n_mix, 2, rng)
    return Assignment(frames, components)


def _get_sample_size(component_count: int) -> int:
    return max(_MIN_SAMPLE_FRAMES, _FRAMES_PER_COMPONENT * component_count)


def _sample_indices(
    shards: Sequence[Ragged], sample_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the row indices, in each shard, of a uniform sample of about `sample_size` frames."""
    rate = sample_size / sum(len(shard.values) for shard in shards)
    return [np.flatnonzero(rng.random(len(shard.values)) < rate) for shard in shards]
