"""Kalman smoothing and AR-HMM training beside statsmodels and dynamax, on one thread, in float64.

The data are the 13 MFCCs of spoken digits, joined and cut to equal lengths, which dynamax needs.
dynamax is timed if it is installed, compiled beforehand, and given all the sequences in one call.
"""

import os

import numpy as np

import deltaspeech as ds
from benchmarks.peers import installed
from benchmarks.timing import Row, best_seconds
from deltaspeech.acoustic.emissions.regressions import lagged
from deltaspeech.estimators.hmm import expectations
from deltaspeech.runtime.ragged import batches

N_LATENT, N_STATES, ORDER, N_ITER, N_FRAMES = 6, 8, 2, 10, 20_000


def statsmodels_smoother(model, sequences):
    """With a smoother built beforehand for each sequence, and only the outputs that we give."""
    from statsmodels.tsa.statespace import kalman_smoother as sm

    others = []
    for frames in sequences:
        other = sm.KalmanSmoother(
            13, N_LATENT, design=model.loadings, obs_intercept=model.offset,
            obs_cov=np.diag(model.noise), transition=model.transition, selection=np.eye(N_LATENT),
            state_cov=model.state_noise,
            smoother_output=sm.SMOOTHER_STATE | sm.SMOOTHER_STATE_COV | sm.SMOOTHER_STATE_AUTOCOV,
        )  # fmt: skip
        other.bind(frames)
        other.initialize_known(model.start_mean, model.start_covariance)
        others.append(other)
    return lambda: [other.smooth().smoothed_state.T for other in others]


def dynamax_smoother(model, sequences):
    import jax
    from dynamax.linear_gaussian_ssm import inference

    params = inference.make_lgssm_params(
        model.start_mean, model.start_covariance, model.transition, model.state_noise,
        model.loadings, np.diag(model.noise), emissions_bias=model.offset,
    )  # fmt: skip
    params, batch = jax.tree.map(jax.numpy.asarray, (params, sequences))
    run = jax.jit(jax.vmap(inference.lgssm_smoother, (None, 0)))
    return lambda: jax.block_until_ready(run(params, batch)).smoothed_means


def our_e_steps(model, sequences):
    """With the lagged frames already built."""
    chain, regressions, origin, opening = model.parts()
    shards = [lagged(shard, ORDER, opening) for shard in batches(list(sequences - origin))]
    emissions = regressions.loglinear
    return lambda: [expectations(each, chain, emissions) for _ in range(N_ITER) for each in shards]


def dynamax_e_steps(sequences):
    """With the lagged inputs already built."""
    import jax
    from dynamax.hidden_markov_model import LinearAutoregressiveHMM

    other, batch = LinearAutoregressiveHMM(N_STATES, 13, ORDER), jax.numpy.asarray(sequences)
    params, _ = other.initialize(jax.random.PRNGKey(0), "kmeans", emissions=batch)
    inputs = jax.vmap(other.compute_inputs)(batch)
    run = jax.jit(jax.vmap(other.e_step, (None, 0, 0)))
    return lambda: [jax.block_until_ready(run(params, batch, inputs)) for _ in range(N_ITER)]


def shape(sequences):
    return "{} x {:,} frames".format(*sequences.shape)


def smoothing(model, sequences):
    jobs = {
        "ours": lambda: model.smooth(sequences).means,
        "ours, a call each": lambda: [model.smooth(frames).means for frames in sequences],
    }
    if installed("statsmodels"):
        jobs["statsmodels"] = statsmodels_smoother(model, sequences)
    if installed("dynamax"):
        jobs["dynamax"] = dynamax_smoother(model, sequences)
    for job in jobs.values():
        np.testing.assert_allclose(job()[-1], model.smooth(sequences[-1]).means, atol=1e-4)
    return Row("kalman", shape(sequences), best_seconds(jobs, 3), N_FRAMES)


def training(sequences):
    """Our E-step skips the states that are unlikely, so it is timed half-way through training."""

    def fit(matrices, n_iter=N_ITER):
        options = {"topology": "ergodic", "n_iter": n_iter, "tol": 0, "jobs": 1}
        return lambda: ds.ARHMM(N_STATES, ORDER, matrices=matrices, **options).fit(sequences)

    jobs = {"ours": our_e_steps(fit("full", N_ITER // 2)(), sequences)}
    jobs |= {"our whole fit": fit("full"), "that fit, diagonal": fit("diagonal")}
    if installed("dynamax"):
        jobs["dynamax"] = dynamax_e_steps(sequences)
    return Row("arhmm", shape(sequences), best_seconds(jobs, 3), N_ITER * N_FRAMES)


def rows():
    os.environ["JAX_ENABLE_X64"] = "1"
    if hasattr(os, "sched_setaffinity"):  # XLA starts a thread for each core that it can see
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    paths = sorted(ds.fetch("fsdd").rglob("*.wav"))[::5]
    frames = np.vstack([ds.mfcc(path) for path in paths])[:N_FRAMES].astype(np.float64)
    frames = (frames - frames.mean(0)) / frames.std(0)
    model = ds.LDS(N_LATENT).fit([frames])
    for length in 50, 500, N_FRAMES:
        yield smoothing(model, frames.reshape(-1, length, 13))
    for length in 50, 500:
        yield training(frames.reshape(-1, length, 13))
