"""GMM-HMM training and scoring beside hmmlearn, on one thread.

Both train 8 left-to-right states for 10 iterations on the 39 features of spoken digits, through
their public `fit`, each with its own initialisation of the Gaussians.
"""

import logging
from functools import partial

import numpy as np
from hmmlearn import hmm

import deltaspeech as ds
from benchmarks.timing import Row, best_seconds

N_STATES, N_ITER = 8, 10


def ours(sequences, n_mix):
    return ds.GMMHMM(N_STATES, n_mix, n_iter=N_ITER, tol=0, jobs=1).fit(sequences)


def theirs(sequences, n_mix, implementation):
    options = {
        "n_iter": N_ITER,
        "tol": -np.inf,
        "random_state": 0,
        "implementation": implementation,
    }
    if n_mix == 1:
        model = hmm.GaussianHMM(N_STATES, init_params="mc", **options)
    else:
        model = hmm.GMMHMM(N_STATES, n_mix, init_params="mcw", **options)
    steps = np.eye(N_STATES) + np.eye(N_STATES, k=1)
    model.startprob_, model.transmat_ = np.eye(N_STATES)[0], steps / steps.sum(1, keepdims=True)
    return model.fit(np.vstack(sequences), [len(frames) for frames in sequences])


def score_all(model, sequences):
    return [model.score(frames) for frames in sequences]


def rows():
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    features = [ds.features(path) for path in sorted(ds.fetch("fsdd").rglob("7_*.wav"))]
    for n_mix, size in (1, "1 Gaussian"), (4, "4 Gaussians"):
        for sequences in features[::10], features:
            n_frames = sum(map(len, sequences))
            jobs = {
                "ours": partial(ours, sequences, n_mix),
                "hmmlearn": partial(theirs, sequences, n_mix, "log"),
                "hmmlearn scaling": partial(theirs, sequences, n_mix, "scaling"),
            }
            seconds = best_seconds(jobs, 4 if n_mix == 1 else 2)
            yield Row("gmmhmm", f"fit, {size}, {len(sequences)} clips", seconds, N_ITER * n_frames)
        model = ours(features, n_mix)
        models = {"ours": model, "hmmlearn": model.to_hmmlearn()}
        jobs = {name: partial(score_all, each, features) for name, each in models.items()}
        yield Row("gmmhmm", f"score, {size}, a call a clip", best_seconds(jobs), n_frames)
