"""Factor analysis, SPCA and PCA beside scikit-learn with its defaults, on one thread.

The tables are features of spoken digits: single frames, and runs of frames side by side.
"""

from functools import partial
from itertools import product

import numpy as np

import deltaspeech as ds
from benchmarks.peers import installed
from benchmarks.timing import Row, best_seconds

SIZES = (500, 1, 5), (50_000, 1, 5), (2000, 20, 10), (200, 100, 10)  # rows, frames in a row, k
PEERS = {"FactorAnalysis": "FactorAnalysis", "SPCA": "PCA", "PCA": "PCA"}


def timed(models, method, X, repeats):
    jobs = {name: partial(getattr(model, method), X) for name, model in models.items()}
    return best_seconds(jobs, repeats)


def rows():
    if not installed("sklearn"):
        return
    from sklearn import decomposition

    paths = sorted(ds.fetch("fsdd").rglob("*.wav"))[::2]
    frames = np.vstack([ds.features(path) for path in paths], dtype=np.float64)
    for kind, (n_rows, run, k), dtype in product(PEERS, SIZES, (np.float64, np.float32)):
        X = frames[: n_rows * run].reshape(n_rows, -1).astype(dtype)
        ours, theirs = getattr(ds, kind)(k), getattr(decomposition, PEERS[kind])(k)
        models = {"ours": ours, "scikit-learn": theirs}
        seconds = timed(models, "fit", X, 2 if kind == "FactorAnalysis" and X.size > 1e5 else 5)
        mine, other = timed(models, "transform", X, 5).values()
        notes = {"transform": f"{other / mine:.1f}x"}
        if kind == "FactorAnalysis":
            gain = ours.score(X) / n_rows - theirs.loglike_[-1] / n_rows
            notes["gain, nats a row"] = f"{gain:.2g}"
        case = f"{kind}({k}), {n_rows:,} x {X.shape[1]:,}, {X.dtype}"
        yield Row("factor", case, seconds, notes=notes)
