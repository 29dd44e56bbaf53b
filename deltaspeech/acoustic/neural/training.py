"""Training the network on aligned frames, with sizes that follow from the amount of data."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.neural.chain import Chain, count_pairs
from deltaspeech.acoustic.neural.chunks import REACH, ROWS, Draw, distorted, draws, mixed
from deltaspeech.acoustic.neural.gradients import confine_thread, gradient
from deltaspeech.acoustic.neural.network import STRIDE, Network
from deltaspeech.acoustic.neural.objective import cross_entropy, log_posterior, mutual_information
from deltaspeech.acoustic.neural.soap import Soap
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.progress import track

_N_WINDOWS = 6
_MATRIX_RATE, _OTHER_RATE = 3.2e-3, 8e-3
_WEIGHT_DECAY = 0.25  # of the matrices
_WARMING, _COOLING = 0.05, 0.7  # the shares of each phase in which the rates rise and fall
_FRAME_LEVEL = 0.82  # the share of the steps before MMI joins the cross-entropy
_AUXILIARY = 0.3  # the weight, in that first phase, of naming the units around each row
_MMI_RATE = 0.35  # over the first phase's
_MATRICES = "input", "up", "down", "output"
_CURVE_POINTS = 20


class Sizes(NamedTuple):
    epochs: int  # each sees one frame in every stride
    width: int
    depth: int
    chunks: int  # in a part of a minibatch, which is one thread's work
    parts: int

    @classmethod
    def for_frames(cls, n_frames: int) -> Sizes:
        amount = n_frames / 250_000
        return cls(
            epochs=round(np.clip(15 * amount**-0.4, 4, 24)),
            width=16 * round(np.clip(10 * amount**0.2, 4, 32)),
            depth=4,
            chunks=round(np.clip(12 * amount**0.5, 2, 12)),
            parts=2 * round(np.clip(amount**0.5 / 1.5, 1, 8)),
        )


def train_network(
    data: TrainingData, epochs: int, width: int, depth: int
) -> tuple[Windows, Network, np.ndarray]:
    """Return the input windows, the network and the states' log priors."""
    asked = {"epochs": epochs, "width": width, "depth": depth}
    span = 2 * REACH + 1
    cosines = np.cos(np.pi / span * np.outer(range(_N_WINDOWS), np.arange(0.5, span)))
    counts, pairs, power = data.shards.sum(_statistics, Windows(list(cosines)), data.n_states)
    n_frames = int(counts.sum())
    sizes = Sizes.for_frames(n_frames)._replace(**{k: v for k, v in asked.items() if v})

    filters = (cosines / np.sqrt(power.mean(1, keepdims=True) / n_frames + 1e-3)).astype(np.float32)
    priors = ((counts + 1) / (counts + 1).sum()).astype(np.float32)
    rng = np.random.default_rng(data.seed)
    units = np.zeros(data.n_states, int) if data.units is None else data.units
    outputs = np.append(priors, np.ones(3 * (units.max() + 1)))
    network = Network.random(power.size, sizes.width, sizes.depth, outputs, rng)
    stream = draws(data.shards, units, sizes.chunks, rng)
    n_steps = math.ceil(sizes.epochs * n_frames / (sizes.parts * sizes.chunks * ROWS * STRIDE))
    fits = _descend(network, stream, filters, Chain.of(pairs, priors), sizes, n_steps, data.jobs)
    for stretch in np.array_split(fits, min(n_steps, _CURVE_POINTS)):
        data.curve.append(float(stretch[:, 0].sum() / max(stretch[:, 1].sum(), 1)))
    output, bias = (each[..., : data.n_states].copy() for each in network[-2:])
    return Windows(list(filters)), network._replace(output=output, output_bias=bias), np.log(priors)


def _statistics(
    batch: AlignedBatch, windows: Windows, n_states: int
) -> tuple[np.ndarray, Any, np.ndarray]:
    """Each state's frames, each pair's, and the (windows, D) sums of squared inputs."""
    statics, states = batch.aligned()
    power = np.square(windows.apply_each(statics).values).sum(0, np.float64)
    counts = np.bincount(states.values, minlength=n_states)
    return counts, count_pairs(states, n_states), power.reshape(len(windows), -1)


def _descend(
    network: Network, stream: Iterator[Draw], filters: np.ndarray, chain: Chain, sizes: Sizes,
    n_steps: int, jobs: int,
) -> np.ndarray:  # fmt: skip
    """Change the network in place. Return each step's total log posterior and number of rows.

    A minibatch has a fixed number of parts, whose gradients are added in order, so the result does
    not depend on the number of threads.
    """
    fits = np.zeros((n_steps, 2))
    n_early, arrays = math.ceil(_FRAME_LEVEL * n_steps), _separately(network)
    rates = [*_schedule(n_early, 1.0), *_schedule(n_steps - n_early, _MMI_RATE)]
    optimisers: list[Soap] = []

    def part(step: int, draw: Draw) -> tuple[list[np.ndarray], tuple[float, float]]:
        chunks, loss, auxiliary = distorted(draw, filters), mutual_information, 0.0
        if step < n_early:
            chunks, loss, auxiliary = mixed(chunks, draw.rng), cross_entropy, _AUXILIARY
        slopes_at = partial(loss, chunks=chunks, chain=chain)
        slopes, posteriors = gradient(network, chunks, len(chain.priors), slopes_at, auxiliary)
        fit = log_posterior(posteriors, chunks), chunks.present.sum()
        return [each for each, _ in _separately(slopes)], fit

    def update(share: float, n: int, slopes: tuple[np.ndarray, ...]) -> None:
        array, is_matrix = arrays[n]
        rate = share * (_MATRIX_RATE if is_matrix else _OTHER_RATE)
        array *= 1 - rate * _WEIGHT_DECAY * is_matrix
        array -= rate * optimisers[n].direction(sum(slopes[1:], slopes[0]))

    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(jobs, initializer=confine_thread) as pool,
    ):
        for step in track(range(n_steps), "Training the network", n_steps):
            if step in (0, n_early):  # One loss's gradient statistics do not suit the other.
                optimisers[:] = (Soap(each.shape, (0, 1) * is_matrix) for each, is_matrix in arrays)
            slopes, totals = zip(*pool.map(partial(part, step), islice(stream, sizes.parts)))
            fits[step] = np.sum(totals, 0)
            list(pool.map(partial(update, rates[step]), range(len(arrays)), zip(*slopes)))
    return fits


def _schedule(n_steps: int, peak: float) -> list[float]:
    """A phase's factors of the learning rates, which rise to `peak`, hold, and fall to nothing."""
    places = (np.arange(n_steps) + 0.5) / n_steps
    return np.interp(places, [0, _WARMING, 1 - _COOLING, 1], [0, peak, peak, 0]).tolist()


def _separately(network: Network) -> list[tuple[np.ndarray, bool]]:
    """Views of the parameters, with each matrix on its own, and whether each is one."""
    views = []
    for name, array in network._asdict().items():
        is_matrix = name in _MATRICES
        views += [
            (each, is_matrix) for each in (array if is_matrix and array.ndim > 2 else [array])
        ]
    return views
