"""Each closed form, beside the same quantity from dense matrices."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import circulant

from deltaspeech.gaussian.generation import trajectory_score
from deltaspeech.gaussian.windows import Windows
from deltaspeech.williams.autoregression import ARProcess
from deltaspeech.williams.fields import MarkovField, MarkovMesh
from deltaspeech.williams.product import ProductOfExperts

A, N = 0.8, 16
RING = ARProcess([A], 1.0, ends="periodic")
MESH = MarkovMesh([[0, 0.9], [0.9, -0.81]], 1.0)
FIELD = MarkovField([[0.01, 1.0], [1.0, 0]])


class Example(NamedTuple):
    name: str
    value: Any  # from the closed form, or the package's model
    dense: Any

    def record(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "value": np.asarray(self.value).tolist(),
            "dense": np.asarray(self.dense).tolist(),
            "difference": float(abs(np.subtract(self.value, self.dense)).max()),
        }


def worked_examples(seed: int = 0) -> list[Example]:
    rng = np.random.default_rng(seed)
    return [*_ring(rng), _vector(rng), _switching(rng), *_plane(rng)]


def _ring(rng: np.random.Generator) -> list[Example]:
    x, eye, lags = RING.sample(N, rng), np.eye(N), np.arange(N)
    previous = np.roll(eye, 1, axis=0)
    whitener, w = eye - A * previous, np.vstack([eye, eye - previous])
    covariance = np.linalg.inv(whitener.T @ whitener)
    joint, fourier = w @ covariance @ w.T, np.fft.fft(eye, norm="ortho")
    c = (A**lags + A ** (N - lags)) / ((1 - A**2) * (1 - A**N))
    form, gap = RING.difference_form(), c[0] - c[1]
    y, jacobian = form.observe(np.vstack([x[-1:], x])), np.log(1 - A**N)
    density = stats.multivariate_normal(cov=covariance).logpdf(x[:, 0])
    experts = ProductOfExperts(Windows.backward(1), [(1 - A) ** 2, A], ends="periodic")
    a0, a1 = experts.precisions[:, 0]
    precision = circulant([a0 + 2 * a1, -a1, *np.zeros(N - 3), -a1])
    heavy = ARProcess([A], 2.0, ends="periodic", noise=stats.laplace())
    return [
        Example("AR(1): M", [[(1 - A) ** 2, A * (1 - A)], [A * (1 - A), A**2]], form.matrix),
        Example("ring: log Jacobian", jacobian, np.linalg.slogdet(whitener).logabsdet),
        Example("ring: log p from differences", form.log_likelihoods(y).sum() + jacobian, density),
        Example("ring: covariance by lag", c, covariance[0]),
        Example("ring: covariance of Y[t]", [[c[0], gap], [gap, 2 * gap]], joint[::N, ::N]),
        Example(f"ring: rank of the {2 * N} observations", N, np.linalg.matrix_rank(joint)),
        Example(
            "ring: the Fourier basis decorrelates x",
            np.diag(1 / (1 + A**2 - 2 * A * np.cos(2 * np.pi * lags / N))),
            abs(fourier @ covariance @ fourier.conj().T),
        ),
        Example(
            "ring: log p with Laplace noise",
            heavy.score(x),
            stats.laplace.logpdf(whitener @ x).sum() + jacobian,
        ),
        Example("experts: circulant precision", precision, np.linalg.inv(covariance)),
        Example(
            "experts: log Z", experts.log_z(N), np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        ),
        Example("experts: log p is the AR(1)'s", experts.score(x), density),
        Example("experts: back to the stable root", experts.to_ar().coefficients.item(), A),
    ]


def _vector(rng: np.random.Generator) -> Example:
    lags = np.array([[[0.5, 0.3], [-0.2, 0.4]], [[-0.3, 0.0], [0.1, 0.2]]])
    process = ARProcess(lags, [[1.0, 0.4], [0.4, 0.5]])
    x, form = process.sample(N, rng), process.difference_form(Windows.hts())
    noise = x[2:] - x[1:-1] @ lags[0].T - x[:-2] @ lags[1].T
    return Example(
        "vector AR(2): log p from central differences",
        form.log_likelihoods(form.observe(x)).sum(),
        stats.multivariate_normal(cov=process.covariance).logpdf(noise).sum(),
    )


def _switching(rng: np.random.Generator) -> Example:
    """With shared variances, log Z(s) = const - (m - Wc*)' P (m - Wc*) / 2 varies with the path."""
    windows, states, variances = Windows.hts(), rng.normal(size=(2, 3)), np.ones((N, 3))
    paths = [states[(np.arange(N) >= change).astype(int)] for change in (N // 4, N // 2)]
    log_z = [trajectory_score(np.zeros((N, 1)), m, variances, windows).log_z for m in paths]
    w = windows.matrix(N)
    misfit = [np.sum((m.ravel() - w @ np.linalg.lstsq(w, m.ravel())[0]) ** 2) for m in paths]
    return Example(
        "HMM: change in log Z(s) between paths", np.diff(log_z)[0], -np.diff(misfit)[0] / 2
    )


def _plane(rng: np.random.Generator) -> list[Example]:
    image, site = rng.normal(size=(5, 6)), np.eye(30).reshape(5, 6, 30)
    noise = site.copy()
    noise[1:, 1:] -= 0.9 * site[1:, :-1] + 0.9 * site[:-1, 1:] - 0.81 * site[:-1, :-1]
    noise[0, 1:] -= 0.99 * site[0, :-1]
    noise[1:, 0] -= 0.99 * site[:-1, 0]
    experts = np.vstack(
        [
            rows.reshape(-1, 30)
            for rows in (site / 10, *(np.diff(site, axis=axis) for axis in (0, 1)))
        ]
    )

    def dense(rows: np.ndarray) -> float:
        return stats.multivariate_normal(cov=np.linalg.inv(rows.T @ rows)).logpdf(image.ravel())

    return [
        Example("Markov mesh: log p", MESH.score(image), dense(noise.reshape(30, 30))),
        Example("Markov random field: log p", FIELD.score(image), dense(experts)),
    ]
