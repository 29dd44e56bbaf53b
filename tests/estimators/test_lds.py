from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import deltaspeech as ds

NAMES = "transition state_noise loadings offset noise start_mean start_covariance"


def positive(rng, n):
    root = rng.normal(size=(n, n))
    return root @ root.T / n + 0.3 * np.eye(n)


def random_lds(k, size, covariance="diagonal", seed=0, radius=0.8):
    rng = np.random.default_rng(seed)
    return ds.LDS(
        k, transition=radius * np.linalg.qr(rng.normal(size=(k, k)))[0],
        state_noise=positive(rng, k), loadings=rng.normal(size=(size, k)),
        noise=positive(rng, size) if covariance == "full" else rng.uniform(0.3, 2, size),
        offset=rng.normal(size=size), start_mean=rng.normal(size=k),
        start_covariance=positive(rng, k),
    )  # fmt: skip


def square(noise):
    return np.diag(noise) if noise.ndim == 1 else noise


def joint(model, n):
    """The mean and covariance of (all x, all y)."""
    k = model.n_latent
    spread = np.linalg.inv(np.eye(n * k) - np.kron(np.eye(n, k=-1), model.transition))
    both = np.vstack([spread, np.kron(np.eye(n), model.loadings) @ spread])
    mean = both[:, :k] @ model.start_mean + np.r_[np.zeros(n * k), np.tile(model.offset, n)]
    covariance = both @ block_diag(model.start_covariance, *[model.state_noise] * (n - 1)) @ both.T
    covariance[n * k :, n * k :] += np.kron(np.eye(n), square(model.noise))
    return mean, covariance


def posterior(model, frames):
    (mean, covariance), n, k = joint(model, len(frames)), len(frames), model.n_latent
    present = np.flatnonzero(~np.isnan(frames))
    y, x, values = n * k + present, np.arange(n * k), frames.ravel()[present]
    gain = np.linalg.solve(covariance[np.ix_(y, y)], covariance[np.ix_(y, x)]).T
    return (
        (mean[x] + gain @ (values - mean[y])).reshape(n, k),
        (covariance[np.ix_(x, x)] - gain @ covariance[np.ix_(y, x)]).reshape(n, k, n, k),
        multivariate_normal(mean[y], covariance[np.ix_(y, y)]).logpdf(values),
    )


def assert_dense(model, frames):
    means, covariance, total = posterior(model, frames)
    found, t = model.smooth(frames), np.arange(len(frames))
    np.testing.assert_allclose(found.means, means, atol=1e-8)
    np.testing.assert_allclose(found.covariances, covariance[t, :, t], atol=1e-8)
    np.testing.assert_allclose(found.lag_one, covariance[t[1:], :, t[:-1]], atol=1e-8)
    assert found.log_likelihood == pytest.approx(total) == model.score(frames)
    half = len(frames) // 2
    means, covariance, _ = posterior(model, frames[: half + 1])
    found = model.filter(frames)
    np.testing.assert_allclose(found.means[half], means[-1], atol=1e-8)
    np.testing.assert_allclose(found.covariances[half], covariance[-1, :, -1], atol=1e-8)


def with_gaps(frames, seed=0):
    gaps = np.random.default_rng(seed).random(frames.shape) < 0.2
    gaps[3:5], gaps[0] = True, False
    return np.where(gaps, np.nan, frames)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("k, size, n", [(1, 1, 1), (2, 3, 2), (3, 2, 120), (9, 11, 7), (17, 2, 9)])
def test_inference_equals_one_dense_joint_gaussian(k, size, n, covariance):
    model = random_lds(k, size, covariance)
    frames, _ = model.sample(n, 1)
    assert_dense(model, frames)
    assert_dense(model, with_gaps(frames))


def test_the_steady_state_is_taken_and_left_again_at_a_gap():
    model = random_lds(2, 3)
    frames, _ = model.sample(200, 1)
    frames[100, 1] = np.nan
    assert_dense(model, frames)
    covariances = model.filter(frames).covariances
    assert (covariances[60] == covariances[99]).all()


@pytest.mark.parametrize("k, covariance", [(2, "diagonal"), (9, "full")])
def test_a_stack_gives_what_its_sequences_give_one_by_one(k, covariance):
    model = random_lds(k, 3, covariance)
    stack = np.stack([model.sample(150, seed)[0] for seed in range(3)])
    np.testing.assert_allclose(model.score(stack), [model.score(frames) for frames in stack])
    for infer in model.filter, model.smooth:
        together = infer(stack)
        for index, alone in enumerate(map(infer, stack)):
            np.testing.assert_allclose(together.means[index], alone.means, atol=1e-10)
            np.testing.assert_allclose(together.covariances, alone.covariances)
    stack[1, 5, 0] = np.nan
    with pytest.raises(ds.InputError, match="sequence 1 has missing values"):
        model.smooth(stack)


def test_a_singular_state_noise_and_a_known_start_are_exact():
    model = ds.LDS(
        2, transition=np.array([[0.5, 0.3], [1, 0]]), state_noise=np.diag([1.0, 0]),
        loadings=np.array([[1.0, 0]]), noise=np.array([0.2]), offset=np.zeros(1),
        start_mean=np.ones(2), start_covariance=np.zeros((2, 2)),
    )  # fmt: skip
    assert_dense(model, model.sample(30, 0)[0])


def test_smoothing_equals_statsmodels():
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    model = random_lds(4, 6, "full")
    frames = model.sample(500, 2)[0]
    frames[:50] = with_gaps(frames[:50])
    other = KalmanSmoother(
        6, 4, design=model.loadings, obs_intercept=model.offset, obs_cov=model.noise,
        transition=model.transition, selection=np.eye(4), state_cov=model.state_noise, tolerance=0,
    )  # fmt: skip
    other.bind(frames)
    other.initialize_known(model.start_mean, model.start_covariance)
    theirs, ours = other.smooth(), model.smooth(frames)
    assert ours.log_likelihood == pytest.approx(theirs.llf_obs.sum())
    np.testing.assert_allclose(ours.means, theirs.smoothed_state.T, atol=1e-8)
    np.testing.assert_allclose(ours.covariances, theirs.smoothed_state_cov.T, atol=1e-8)
    np.testing.assert_allclose(ours.lag_one, theirs.smoothed_state_autocov.T.mT[:-1], atol=1e-8)
    assert model.score(np.ma.masked_invalid(frames)) == model.score(frames)


@pytest.mark.parametrize("radius", [0.999, 1.05])
def test_covariances_stay_symmetric_and_positive_on_long_float32_input(radius):
    model = replace(random_lds(4, 3, radius=radius), noise=np.full(3, 1e-6))
    frames = np.random.default_rng(0).normal(size=(50_000, 3)).astype(np.float32)
    frames[::7, 0] = np.nan
    for found in model.filter(frames), model.smooth(frames):
        assert (found.covariances == found.covariances.mT).all()
        assert np.linalg.eigvalsh(found.covariances).min() > 0
        assert np.isfinite(found.log_likelihood)


def test_the_joint_cost_is_the_dense_gaussians():
    model = random_lds(2, 3, "full")
    frames, latents = model.sample(8, 0)
    frames = with_gaps(frames)
    values, (mean, covariance) = np.r_[latents.ravel(), frames.ravel()], joint(model, 8)
    own = ~np.isnan(values)
    expected = multivariate_normal(mean[own], covariance[own][:, own]).logpdf(values[own])
    assert model.joint_cost(latents, frames) == pytest.approx(-expected)


def test_the_free_energy_touches_the_likelihood_at_the_posterior_and_em_raises_it():
    model = random_lds(2, 3)
    frames = with_gaps(random_lds(2, 3, seed=1).sample(40, 0)[0])
    belief, before = model.smooth(frames), model.score(frames)
    assert model.free_energy(frames, belief) == pytest.approx(before)
    new = replace(model, n_iter=1).fit([frames])
    assert before < new.free_energy(frames, belief) < new.score(frames)


def test_whitening_makes_q_the_identity_and_keeps_the_likelihood():
    model = random_lds(3, 4)
    frames, white = model.sample(30, 0)[0], model.whitened()
    assert (white.state_noise == np.eye(3)).all()
    assert white.score(frames) == pytest.approx(model.score(frames))


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("damage", [np.array, with_gaps])
def test_em_is_monotone_and_recovers_the_system(covariance, damage):
    true = random_lds(2, 6, covariance, seed=1, radius=0.9)
    sequences = [damage(true.sample(n, n)[0]) for n in range(60, 130)]
    model = ds.LDS(2, 60, 0, covariance=covariance).fit(sequences)
    assert len(model.history) == 60 and np.diff(model.history).min() > -1e-7
    assert sum(map(model.score, sequences)) > sum(map(true.score, sequences))
    roots = [np.sort_complex(np.linalg.eigvals(each.transition)) for each in (model, true)]
    np.testing.assert_allclose(*roots, atol=0.03)
    np.testing.assert_allclose(square(model.noise), square(true.noise), atol=0.15)


def test_the_order_of_the_sequences_and_the_threads_do_not_matter():
    sequences = [random_lds(2, 3).sample(n, seed)[0] for seed, n in enumerate([1, 2, 3000] * 3)]
    one, other = ds.LDS(2, jobs=1).fit(sequences), ds.LDS(2, jobs=2).fit(sequences[::-1])
    assert one.history == other.history and (one.loadings == other.loadings).all()


@pytest.mark.parametrize("name", NAMES.split())
def test_fit_starts_from_what_is_set_and_leaves_what_is_frozen(name):
    start = random_lds(2, 3, "full")
    sequences = [random_lds(2, 3, seed=1).sample(30, seed)[0] for seed in range(5)]
    model = replace(start, frozen=[name], tol=0).fit(sequences)
    assert model.history[0] == pytest.approx(sum(map(start.score, sequences)))
    assert np.diff(model.history).min() > 0
    for each in NAMES.split():
        assert (getattr(model, each) == getattr(start, each)).all() == (each == name)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_masked_zeros_stay_zero(covariance):
    start = random_lds(3, 3, covariance)
    start.transition, start.loadings = np.triu(start.transition), np.tril(start.loadings)
    frozen = {"transition": start.transition == 0, "loadings": start.loadings == 0}
    model = replace(start, frozen=frozen).fit([random_lds(3, 3, seed=1).sample(300, 0)[0]])
    assert np.diff(model.history).min() > 0
    for name, mask in frozen.items():
        assert ((getattr(model, name) == getattr(start, name)) == mask).all()


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("k, n", [(2, 200), (7, 200), (2, 1), (5, 3)])
def test_constant_repeated_and_distant_columns_and_tiny_sets_train(covariance, k, n):
    x = random_lds(2, 2).sample(n, 0)[0]
    frames = np.column_stack([1e7 + x[:, 0], 1e-5 * x[:, 1], x[:, 1], np.full(n, 0.1)])
    model = ds.LDS(k, 20, 0, covariance=covariance).fit([frames])
    assert np.diff(model.history).min() > -1e-3
    assert np.isfinite(model.score(frames)) and np.diag(square(model.noise))[-1] > 0.99e-6


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ds.LDS(0), "n_latent"),
        (lambda: ds.LDS(1).score(np.ones((3, 1))), "untrained"),
        (lambda: ds.LDS(1).fit(np.ones(3)), "expected shape"),
        (lambda: ds.LDS(1).fit([[[1, np.inf]]]), "inf at frame 0, column 1"),
        (lambda: ds.LDS(1).fit([[[1, np.nan]]]), "column 1: every value is missing"),
        (lambda: ds.LDS(1, frozen="A"), "frozen"),
        (lambda: ds.LDS(1, frozen="loadings").fit([np.eye(3)]), "has not been set"),
        (lambda: random_lds(2, 3).smooth(np.ones((3, 5))), "transposed"),
        (lambda: replace(random_lds(1, 1), state_noise=[[-1]]).sample(2), "semidefinite"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()
