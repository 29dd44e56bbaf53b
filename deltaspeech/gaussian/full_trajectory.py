"""The trajectory density p(c | s) under full covariances, with its moments and its samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltaspeech.gaussian import block_banded
from deltaspeech.gaussian.block_banded import Blocks, new_systems, padded, unpadded
from deltaspeech.gaussian.differences import with_differences
from deltaspeech.gaussian.trajectory import LOG_2PI, TrajectoryScore
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import Ragged


@dataclass(frozen=True)
class FullExperts:
    """A table of Gaussians over augmented frames. A path picks one per frame.

    The methods are those of `Experts`. Arithmetic is in the statics' dtype, and linear in T.
    """

    windows: Windows
    precisions: np.ndarray  # (experts, windows * D, windows * D)
    means: np.ndarray  # (experts, windows * D)
    jitter: np.ndarray  # (differences * D, differences * D) the precision of the jitter expert

    @property
    def size(self) -> int:
        """D."""
        return self.means.shape[1] // len(self.windows)

    @property
    def all_windows(self) -> Windows:
        """The experts' own windows, and then the differences."""
        return with_differences(self.windows, len(self.jitter) // self.size)

    @cached_property
    def _blocks(self) -> dict[np.dtype, Blocks]:
        return {}

    def blocks(self, dtype: Any) -> Blocks:
        """The experts as kernels read them."""

        def cut(matrices: np.ndarray) -> np.ndarray:
            n = matrices.shape[1] // self.size
            shape = len(matrices), n, self.size, n, self.size
            return padded(matrices.reshape(shape).swapaxes(2, 3), dtype)

        if (dtype := np.dtype(dtype)) not in self._blocks:
            self._blocks[dtype] = Blocks(
                self.all_windows.taps.astype(dtype), self.all_windows.reach[0],
                cut(self.precisions), self.means.astype(dtype), cut(self.jitter[None]),
            )  # fmt: skip
        return self._blocks[dtype]

    def log_densities(self, statics: Ragged, paths: Ragged, utterance: np.ndarray) -> np.ndarray:
        """log p(c | s) for each path."""
        blocks = self.blocks(statics.values.dtype)
        observed, system = (
            self.all_windows.apply_each(statics),
            new_systems(blocks, len(blocks.taps)),
        )
        return np.array([_factor(blocks, observed[u], p, system) for u, p in zip(utterance, paths)])

    def departures(
        self, statics: np.ndarray, path: np.ndarray, noise: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """log p(c | s), and (1 + n, T, D) values for (n, T, D) standard normal `noise`.

        The first is the mean trajectory less the statics. The others are samples less that mean.
        """
        score, system = self._factored(statics, path)
        return score, self._solved(system, noise)

    def moments(
        self, path: np.ndarray, noise: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (T, D) mean trajectory, and each coefficient's (T, span, D) covariances with itself.

        With (T, D) standard normal `noise`, an exact sample takes the mean's place.
        """
        origin = np.zeros((len(path), self.size))
        _, system = self._factored(origin, path)
        mean = self._solved(system, (origin if noise is None else noise)[None]).sum(0)
        return mean, _covariances(unpadded(system[:, :-1, : self.size], self.size))

    def innovations(self, statics: np.ndarray, path: np.ndarray) -> np.ndarray:
        """(T, D): each frame less its mean given the path and all earlier frames, whitened.

        Elimination conditions a frame on those after it, so it runs backwards in time here.
        """
        blocks, windows = self.blocks(statics.dtype), self.all_windows
        taps = np.zeros_like(blocks.taps)
        for n in range(1, len(taps) + 1):
            taps[n - 1, :n, :, :n] = blocks.taps[n - 1, :n, :, :n][::-1, :, ::-1]
        blocks = blocks._replace(taps=taps, before=windows.reach[1])
        system = new_systems(blocks, len(path) + len(taps))
        _factor(blocks, windows.apply(statics)[::-1].copy(), path[::-1], system)
        return -unpadded(system[: len(path), -1, 0], self.size)[::-1]

    @cached_property
    def _log_determinants(self) -> np.ndarray:
        return np.linalg.slogdet(self.precisions)[1] + np.linalg.slogdet(self.jitter)[1]

    def independent(self, statics: np.ndarray, path: np.ndarray) -> float:
        """log N(Wc; m, P^-1) for one sequence, the jitter expert included."""
        observed = self.all_windows.apply(statics.astype(np.float64))
        own, differences = np.split(observed, [self.means.shape[1]], axis=1)
        exponent = np.vdot(differences @ self.jitter, differences)
        exponent += _exponent(own - self.means[path], self.precisions, path.astype(np.int64))
        return float(self._log_determinants[path].sum() - exponent - observed.size * LOG_2PI) / 2

    def score(self, statics: np.ndarray, path: np.ndarray) -> TrajectoryScore:
        """The three scores of one sequence."""
        one = Ragged.of([statics]), Ragged.of([path]), np.zeros(1, np.int64)
        independent, normalized = self.independent(statics, path), self.log_densities(*one)[0]
        return TrajectoryScore(independent, float(independent - normalized), float(normalized))

    def _factored(self, statics: np.ndarray, path: np.ndarray) -> tuple[float, np.ndarray]:
        blocks = self.blocks(statics.dtype)
        system = new_systems(blocks, len(path) + len(blocks.taps))
        score = _factor(blocks, self.all_windows.apply(statics), path, system)
        return score, system[: len(path)]

    def _solved(self, system: np.ndarray, noise: np.ndarray) -> np.ndarray:
        values = np.concatenate([system[None, :, -1, 0], padded(noise, system.dtype)])
        _solve(system, self.size, values)
        return unpadded(values, self.size)


def _factor(blocks: Blocks, observed: np.ndarray, path: np.ndarray, system: np.ndarray) -> float:
    """Build and eliminate one path's system, and return log p(c | s)."""
    total = _sweep(blocks, observed, path.astype(np.int64), system, new_systems(blocks, 1))
    return (total - len(path) * blocks.precisions.shape[3] * LOG_2PI) / 2


def _covariances(factors: np.ndarray) -> np.ndarray:
    """From U's (T, span, D, D) blocks, the diagonals of the same blocks of R^-1.

    With the later frames' covariance known, U[t] c = noise gives frame t's (Takahashi's recursion).
    """
    n_frames, span, size, _ = factors.shape
    inverses, band = np.linalg.inv(np.triu(factors[:, 0])), np.zeros((n_frames, span, size))
    later = np.zeros((0, 0))
    for t in reversed(range(n_frames)):
        reach = min(span, n_frames - t)
        later = later[: (reach - 1) * size, : (reach - 1) * size]
        gain = -inverses[t] @ factors[t, 1:reach].swapaxes(0, 1).reshape(size, -1)
        cross = gain @ later
        own = inverses[t] @ inverses[t].T + cross @ gain.T
        later = np.block([[own, cross], [cross.T, later]])
        band[t, :reach] = np.einsum("aja->ja", later[:size].reshape(size, reach, size))
    return band


@kernel
def _sweep(
    blocks: Blocks, observed: np.ndarray, path: np.ndarray, system: np.ndarray, work: np.ndarray
) -> float:
    total, errors = 0.0, np.empty(observed.shape[1], observed.dtype)
    for t in range(len(path)):
        total += block_banded.advance(blocks, observed, t, path[t], system, errors, work)
    return total


@kernel
def _solve(system: np.ndarray, size: int, values: np.ndarray) -> None:
    block_banded.solve(system, size, values)


@kernel
def _exponent(errors: np.ndarray, precisions: np.ndarray, path: np.ndarray) -> float:
    """The sum of e'Pe over the frames."""
    total = 0.0
    for t in range(len(path)):
        precision, error = precisions[path[t]], errors[t]
        for a in range(len(error)):
            for b in range(len(error)):
                total += error[a] * precision[a, b] * error[b]
    return total
