"""`trajectory_score` beside the same score from scipy's banded Cholesky, on one thread.

The peer is given W's rows ready-made, builds the band of R = W'PW with numpy for all coefficients
at once, and calls LAPACK for each.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

import deltaspeech as ds
from benchmarks.timing import Row, best_seconds

LOG_2PI = np.log(2 * np.pi)


def scipy_score(
    statics: np.ndarray, means: np.ndarray, variances: np.ndarray, taps: np.ndarray
) -> float:
    """log N(c; R^-1 r, R^-1), where taps[t, w, i] weighs frame t + i - span // 2 in window w."""
    (n, size), span = statics.shape, taps.shape[2]
    precisions = 1 / variances.reshape(n, -1, size)
    pulls = taps.swapaxes(1, 2) @ (precisions * means.reshape(precisions.shape))
    band, r = np.zeros((span, n + span - 1, size)), np.zeros((n + span - 1, size))
    for i in range(span):
        r[i : i + n] += pulls[:, i]
        products = (taps[:, :, i:] * taps[:, :, i, None]).swapaxes(1, 2) @ precisions
        band[: span - i, i : i + n] += products.swapaxes(0, 1)
    own, total = slice(span // 2, span // 2 + n), -statics.size * LOG_2PI / 2
    for d in range(size):
        lower = cholesky_banded(band[:, own, d], lower=True, check_finite=False)
        error = statics[:, d] - cho_solve_banded((lower, True), r[own, d], check_finite=False)
        white = lower[0] * error
        for i in range(1, span):
            white[:-i] += lower[i, :-i] * error[i:]
        total += np.log(lower[0]).sum() - white @ white / 2
    return total


def taps_of(windows: ds.Windows, n: int) -> np.ndarray:
    span = windows.span
    comb = (np.arange(n)[:, None] % span == np.arange(span)).astype(float)
    responses = windows.apply(comb).reshape(n, len(windows), span)
    column = (np.arange(n)[:, None, None] + np.arange(span) - span // 2) % span
    return np.take_along_axis(responses, column, 2)


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, windows in ("Kaldi", ds.Windows.kaldi()), ("HTS", ds.Windows.hts()):
        for n in 50, 300, 60_000:
            arrays = (
                rng.normal(size=(n, 13)),
                rng.normal(size=(n, 39)),
                rng.uniform(0.1, 2, (n, 39)),
            )
            ours = partial(ds.trajectory_score, *arrays, windows)
            theirs = partial(scipy_score, *arrays, taps_of(windows, n))
            np.testing.assert_allclose(ours().normalized, theirs(), rtol=1e-9)
            seconds = best_seconds({"ours": ours, "scipy": theirs}, 3 if n > 1000 else 20)
            yield Row("trajectory", f"{name} windows, {n:,} frames", seconds, n)
