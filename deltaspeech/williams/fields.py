"""The two readings in two dimensions: a Markov mesh, and a Gaussian Markov random field."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.fft import dctn, idctn
from scipy.sparse.linalg import spsolve_triangular

from deltaspeech.errors import InputError
from deltaspeech.gaussian.checks import as_count, as_numbers
from deltaspeech.gaussian.scoring import fit_precisions, spectral_objective

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class MarkovMesh:
    """x[r, c] = sum_ij coefficients[i, j] x[r - i, c - j] + noise, about the mean.

    ``[[0, west], [north, north_west]]`` is the first-order mesh. A neighbour beyond the edge is
    replaced by the nearest site inside, or if that is the site itself, by the one before it along
    the edge. The top left site has no neighbours, and `corner_variance` (`variance` by default).
    """

    coefficients: Any
    variance: float
    mean: float = 0.0
    corner_variance: float | None = None

    def __post_init__(self) -> None:
        coefficients = _as_grid(self.coefficients, "coefficients")
        if coefficients[0, 0]:
            raise InputError("coefficients: [0, 0] is the site itself, and must be 0")
        as_numbers(self.mean, "mean", ())
        if self._variances(2).min() <= 0:
            raise InputError("variance: must be positive")
        object.__setattr__(self, "coefficients", coefficients)

    @classmethod
    def fit(cls, images: Iterable[ArrayLike], order: int = 1) -> MarkovMesh:
        """By least squares, with neighbours up to `order` rows above and columns to the left."""
        (centred, mean), span = _centred(images), as_count(order, "order", 0) + 1
        count = sum(image.size - 1 for image in centred)
        if count <= span**2:
            raise InputError(f"order {order}: {count} sites with a neighbour are too few to fit")
        gram = np.zeros((span**2, span**2))
        for image in centred:
            sources = [np.arange(1, image.size), *_neighbours(image.shape, (span, span))]
            columns = image.ravel()[np.array(sources)]
            gram += columns @ columns.T / count
        weights = np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0]
        variance = max(gram[0, 0] - gram[0, 1:] @ weights, 1e-10 * gram[0, 0])
        return cls(np.append(0.0, weights).reshape(span, span), variance, mean, gram[0, 0])

    def score(self, image: ArrayLike) -> float:
        """The log density of an (H, W) image."""
        centred = _as_grid(image, "image") - self.mean
        errors, variances = (
            self._whitener(centred.shape) @ centred.ravel(),
            self._variances(centred.size),
        )
        return float(-np.sum(errors**2 / variances + np.log(2 * np.pi * variances)) / 2)

    def sample(self, shape: Shape, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """An (H, W) image, drawn exactly."""
        white = _white(shape, seed).ravel()
        noise = white * np.sqrt(self._variances(len(white)))
        return self.mean + spsolve_triangular(self._whitener(shape).tocsr(), noise).reshape(shape)

    def _variances(self, size: int) -> np.ndarray:
        corner = self.variance if self.corner_variance is None else self.corner_variance
        return np.repeat(as_numbers([corner, self.variance], "variance", (2,)), [1, size - 1])

    def _whitener(self, shape: Shape) -> Any:
        """The unit lower triangular matrix that takes an image to its noise."""
        size, weights = shape[0] * shape[1], self.coefficients.ravel()[1:]
        sites = np.arange(size)
        rows = np.append(sites, np.tile(sites[1:], len(weights)))
        columns = np.concatenate([sites, *_neighbours(shape, self.coefficients.shape)])
        values = np.append(np.ones(size), np.repeat(-weights, size - 1))
        return sparse.coo_matrix((values, (rows, columns)), (size, size))


@dataclass(frozen=True, eq=False)
class MarkovField:
    """p(x) = exp(-sum_ij precisions[i, j] |x differenced i times down, j across|^2 / 2) / Z.

    ``[[site, across], [down, 0]]`` is the field of a site and its four differences, with each
    neighbouring pair counted once. The image is mirrored at its edges, so that no difference
    crosses one and the cosine transform diagonalises the precision: Z is exact at any size.
    """

    precisions: Any
    mean: float = 0.0

    def __post_init__(self) -> None:
        as_numbers(self.mean, "mean", ())
        object.__setattr__(self, "precisions", _as_grid(self.precisions, "precisions"))

    @classmethod
    def fit(cls, images: Iterable[ArrayLike], order: int = 1) -> MarkovField:
        """The positive precisions of greatest likelihood, for differences with i + j <= order."""
        (centred, mean), span = _centred(images), as_count(order, "order", 0) + 1
        used = np.add.outer(np.arange(span), np.arange(span)) < span
        count, energies = sum(image.size for image in centred), np.zeros((span, span))
        for image in centred:
            down, across = (_gains(size, span) for size in image.shape)
            energies += down.T @ dctn(image, norm="ortho") ** 2 @ across / count
        if energies[used].min() <= 1e-24 * energies[0, 0]:
            raise InputError("the images must vary both down and across")
        shapes = Counter(image.shape for image in centred)
        gains = np.vstack(
            [np.kron(_gains(h, span), _gains(w, span))[:, used.ravel()] for h, w in shapes]
        )
        shares = np.repeat([n / count for n in shapes.values()], [h * w for h, w in shapes])
        observed, precisions = energies[used][:, None], np.zeros((span, span))
        objective = spectral_objective(gains, shares, observed)
        precisions[used] = fit_precisions(objective, gains, observed)[:, 0]
        return cls(precisions, mean)

    def log_z(self, shape: Shape) -> float:
        """log Z for an (H, W) image."""
        return float(np.log(2 * np.pi / self._modes(shape)).sum() / 2)

    def score(self, image: ArrayLike) -> float:
        """The log density of an (H, W) image."""
        power = dctn(_as_grid(image, "image") - self.mean, norm="ortho") ** 2
        return float(-np.vdot(self._modes(power.shape), power) / 2 - self.log_z(power.shape))

    def sample(self, shape: Shape, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """An (H, W) image, drawn exactly."""
        return self.mean + idctn(_white(shape, seed) / np.sqrt(self._modes(shape)), norm="ortho")

    def _modes(self, shape: Shape) -> np.ndarray:
        down, across = map(_gains, _as_shape(shape), self.precisions.shape)
        if (modes := down @ self.precisions @ across.T).min() <= 0:
            raise InputError(f"the field has no finite Z on an image of shape {shape}")
        return modes


def _gains(size: int, span: int) -> np.ndarray:
    """(size, span): the power of the differences of each order, at each cosine mode."""
    return np.vander(2 - 2 * np.cos(np.pi * np.arange(size) / size), span, increasing=True)


def _neighbours(shape: Shape, reach: Shape) -> Iterator[np.ndarray]:
    """For each offset but (0, 0), the flat index of that neighbour of every site but the first."""
    sites = np.arange(1, shape[0] * shape[1])
    rows, columns = np.divmod(sites, shape[1])
    before = sites - np.where(rows == 0, 1, shape[1])
    for i, j in list(np.ndindex(reach))[1:]:
        nearest = (rows - i).clip(0) * shape[1] + (columns - j).clip(0)
        yield np.where(nearest == sites, before, nearest)


def _as_grid(array: ArrayLike, name: str) -> np.ndarray:
    if not (grid := as_numbers(array, name, (None, None))).size:
        raise InputError(f"{name}: is empty")
    return grid


def _as_shape(shape: Shape) -> Shape:
    if np.shape(shape) != (2,):
        raise InputError(f"shape: expected (height, width), got {shape!r}")
    return as_count(shape[0], "height"), as_count(shape[1], "width")


def _white(shape: Shape, seed: int | np.random.Generator | None) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=_as_shape(shape))


def _centred(images: Iterable[ArrayLike]) -> tuple[list[np.ndarray], float]:
    if isinstance(images, np.ndarray) and images.ndim < 3:
        raise InputError("expected a list of (height, width) images; for one, pass [image]")
    grids = [_as_grid(image, f"image {index}") for index, image in enumerate(images)]
    if not any((grid != grids[0][0, 0]).any() for grid in grids):
        raise InputError("there is nothing to fit: no images, or only one grey level")
    mean = float(sum(grid.sum() for grid in grids) / sum(grid.size for grid in grids))
    return [grid - mean for grid in grids], mean
