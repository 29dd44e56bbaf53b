import itertools
import pickle
import sys

import numpy as np
import pytest
from hmmlearn import hmm
from scipy.special import logsumexp
from scipy.stats import norm

import deltaspeech as ds

# hmmlearn's own M-step assigns to ndarray.shape.
pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning:hmmlearn")

ONWARD = np.array([[0.8, 0.2, 0], [0, 0.9, 0.1], [0, 0, 0.75]])
MEANS = np.array([[0.0, 0], [6, -6], [-6, 9]])
TILTED = np.array([[[1, 0.8], [0.8, 1]], [[2, -1], [-1, 1]], [[0.5, 0], [0, 3]]])
every_kind = pytest.mark.parametrize(
    "kind",
    [
        {"topology": topology, "covariance": covariance, "n_mix": n_mix}
        for topology in ("left-to-right", "ergodic")
        for covariance in ("diagonal", "full")
        for n_mix in (1, 3)
    ],
    ids=lambda kind: "-".join(map(str, kind.values())),
)


def plain(**changes):
    given = {"transitions": ONWARD, "means": MEANS, "covariances": np.ones((3, 2))}
    return ds.GMMHMM(3, **(given | changes))


@pytest.fixture(scope="module")
def data():
    source = plain(covariance="full", covariances=TILTED)
    return [source.sample(seed=seed)[0] for seed in range(1000)]


def test_inference_equals_enumeration_of_paths_that_reach_the_exit():
    frames = np.random.default_rng(0).normal(size=(6, 2))
    densities = norm.logpdf(frames[:, None], MEANS / 9).sum(2)
    paths = np.array([(0, *middle, 2) for middle in itertools.product(range(3), repeat=4)])
    priors = 0.25 * ONWARD[paths[:, :-1], paths[:, 1:]].prod(1)
    paths = paths[priors > 0]
    scores = np.log(priors[priors > 0]) + densities[np.arange(6), paths].sum(1)
    model = plain(means=MEANS / 9)
    assert model.score(frames) == pytest.approx(logsumexp(scores))
    best, states = model.decode(frames)
    assert best == pytest.approx(scores.max()) and (states == paths[scores.argmax()]).all()
    expected = np.einsum("p,ptk->tk", np.exp(scores - logsumexp(scores)), np.eye(3)[paths])
    np.testing.assert_allclose(model.posteriors(frames), expected, atol=1e-10)


@pytest.mark.parametrize("covariance", ["diag", "full", "tied", "spherical"])
@pytest.mark.parametrize("make", [hmm.GaussianHMM, lambda *a, **k: hmm.GMMHMM(*a, n_mix=2, **k)])
def test_scores_paths_and_posteriors_equal_hmmlearns_both_ways(data, make, covariance):
    frames = np.vstack(data[:15])
    theirs = make(3, covariance_type=covariance, n_iter=2, random_state=0).fit(frames)
    ours = ds.GMMHMM.from_hmmlearn(theirs)
    for peer in theirs, ours.to_hmmlearn():
        assert ours.score(frames) == pytest.approx(peer.score(frames), rel=1e-10)
        assert ours.decode(frames)[0] == pytest.approx(peer.decode(frames)[0], rel=1e-10)
        np.testing.assert_array_equal(ours.decode(frames).states, peer.predict(frames))
        np.testing.assert_allclose(ours.posteriors(frames), peer.predict_proba(frames), atol=1e-8)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_one_iteration_equals_hmmlearns_without_its_prior(data, covariance):
    ours = ds.GMMHMM(3, 1, "ergodic", 0, covariance=covariance).fit(data[:30])
    theirs = ours.to_hmmlearn().set_params(n_iter=1, covars_prior=0.0, covars_weight=0)
    theirs.fit(np.vstack(data[:30]), [len(frames) for frames in data[:30]])
    ours.n_iter, theirs = 1, ds.GMMHMM.from_hmmlearn(theirs)
    ours.fit(data[:30])
    for name in "start", "transitions", "means", "covariances":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)


def test_a_left_to_right_model_stays_in_its_last_state_in_hmmlearn():
    np.testing.assert_allclose(plain().to_hmmlearn().transmat_, [*ONWARD[:2], [0, 0, 1]])


def test_training_recovers_the_model_that_made_the_data(data):
    model = ds.GMMHMM(3, covariance="full", n_iter=50).fit(data)
    assert model.converged and len(model.history) < 50
    np.testing.assert_allclose(model.transitions, ONWARD, atol=0.03)
    np.testing.assert_allclose(model.means[:, 0], MEANS, atol=0.15)
    np.testing.assert_allclose(model.covariances[:, 0], TILTED, atol=0.25)
    assert model.history[-1] == pytest.approx(sum(map(model.score, data)), rel=1e-5)


def test_samples_of_a_given_length_follow_the_chain_and_the_mixtures():
    paths = np.array([plain().sample(4, seed)[1] for seed in range(600)])
    lingers = np.array([np.bincount(path).argmax() for path in paths])
    np.testing.assert_allclose(np.bincount(lingers) / 600, np.diag(ONWARD) / 2.45, atol=0.06)
    given = {"weights": [0.2, 0.8], "means": [-9, 9], "covariances": [1, 4]}
    frames, _ = ds.GMMHMM(1, 2, "ergodic", **given).sample(4000, seed=0)
    model = ds.GMMHMM(1, 2, "ergodic").fit([frames])
    for name, values in given.items():
        np.testing.assert_allclose(np.sort(getattr(model, name).ravel()), values, rtol=0.12)


@every_kind
def test_em_never_lowers_its_objective_and_ignores_order_and_threads(data, kind):
    model = ds.GMMHMM(3, n_iter=15, tol=0, jobs=1, **kind).fit(data)
    assert len(model.history) == 15 and not model.converged
    assert np.diff(model.history).min() > -1e-5
    other = ds.GMMHMM(3, n_iter=15, tol=0, jobs=2, **kind).fit(data[::-1])
    np.testing.assert_array_equal(model.means, other.means)


def test_running_out_of_iterations_is_not_convergence(data):
    assert not ds.GMMHMM(3, 2, n_iter=2).fit(data).converged


@every_kind
def test_offsets_and_units_change_only_the_jacobian(data, kind):
    scale, offset = np.array([1e-9, 1e7]), np.array([1e-3, -1e13])
    model = ds.GMMHMM(3, tol=0, **kind).fit(data[:40])
    moved = ds.GMMHMM(3, tol=0, **kind).fit([frames * scale + offset for frames in data[:40]])
    expected = model.score(data[50]) - len(data[50]) * np.log(scale).sum()
    assert moved.score(data[50] * scale + offset) == pytest.approx(expected, abs=1e-4)


@every_kind
def test_constant_and_repeated_columns_are_floored_at_every_update(data, kind):
    wide = [np.column_stack([x, x[:, 0], np.full(len(x), 0.1)]) for x in data[:30]]
    model = ds.GMMHMM(3, tol=0, **kind).fit(wide)
    variances = model.covariances[..., 3]
    np.testing.assert_allclose(variances if variances.ndim == 2 else variances[..., 3], 1e-6)
    assert np.diff(model.history).min() > -1e-4 and np.isfinite(model.score(wide[0]))


@every_kind
@pytest.mark.parametrize("frames", [np.zeros((9, 2)), MEANS], ids=["silence", "one-each"])
def test_fewer_distinct_frames_than_gaussians_give_a_usable_model(kind, frames):
    model = ds.GMMHMM(3, **kind).fit([frames])
    assert np.isfinite(model.score(np.ones((20, 2))))


@pytest.mark.parametrize("topology", ["left-to-right", "ergodic"])
def test_a_last_state_that_holds_only_final_frames_keeps_its_row(data, topology):
    model = plain(topology=topology, transitions=[*ONWARD[:2], [0, 0, 1]], start=[1, 0, 0])
    model.means = [*MEANS[:2], [500, 500]]
    model.fit([np.vstack([frames, [500, 500]]) for frames in data[:20]])
    np.testing.assert_array_equal(model.transitions[2], [0, 0, 1])
    assert np.diff(model.history).min() > -1e-6


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_state_never_visited_keeps_its_parameters(data, covariance):
    spread = TILTED if covariance == "full" else np.full((3, 2), 2.0)
    model = ds.GMMHMM(3, 1, "ergodic", covariance=covariance, covariances=spread)
    model.means, model.transitions = [*MEANS[:2], [900, 900]], np.tile([0.2, 0.3, 0.5], (3, 1))
    model.fit(data[:20])
    np.testing.assert_allclose(model.means[2, 0], 900)
    np.testing.assert_allclose(model.covariances[2, 0], spread[2])
    np.testing.assert_allclose(model.transitions[2], [0.2, 0.3, 0.5])


def test_training_starts_from_parameters_set_by_hand_and_keeps_their_zeros(data):
    transitions = np.array([[0.5, 0.3, 0.2], [0, 0.5, 0.5], [0.1, 0, 0.9]])
    model = plain(topology="ergodic", transitions=transitions, start=[0.5, 0.5, 0])
    before = sum(map(model.score, data[:20]))
    assert model.fit(data[:20]).history[0] == pytest.approx(before)
    np.testing.assert_array_equal(model.transitions > 0, transitions > 0)
    assert model.start[2] == 0


def test_two_frames_have_no_path_through_three_states(data):
    assert plain().score(MEANS[:2]) == -np.inf
    for method in plain().decode, plain().posteriors:
        with pytest.raises(ds.InputError, match="no path of 2 frames"):
            method(MEANS[:2])
    with pytest.raises(ds.InputError, match=r"sequence 1 \(1 of 2"):
        ds.GMMHMM(3).fit([data[0], MEANS[:2]])


def test_an_unreachable_state_far_ahead_leaves_the_likelihood_exact():
    frames = np.tile([-60.0, 90], (3, 1))
    expected = norm.logpdf(frames, MEANS).sum() + np.log(0.2 * 0.1 * 0.25)
    assert plain().score(frames) == pytest.approx(expected, rel=1e-12)


def test_an_edit_in_place_is_noticed_and_a_misspelt_parameter_is_refused(data):
    model = ds.GMMHMM(3).fit(data[:20])
    before = model.score(data[0])
    model.means += 1
    assert pickle.loads(pickle.dumps(model)).score(data[0] + 1) == pytest.approx(before)
    with pytest.raises(AttributeError):
        model.transmat_ = ONWARD


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ds.GMMHMM(0), "n_states"),
        (lambda: ds.GMMHMM(2, topology="bakis"), "topology"),
        (lambda: ds.GMMHMM(2, covariance="tied"), "covariance"),
        (lambda: ds.GMMHMM(2).score(MEANS), "untrained"),
        (lambda: ds.GMMHMM(2).fit([]), "no sequences"),
        (lambda: ds.GMMHMM(2).fit(MEANS[0]), "expected shape"),
        (lambda: ds.GMMHMM(2).fit([MEANS * 1e200]), "too large"),
        (
            lambda: plain().fit([MEANS, [[0, 0], [0, np.nan]]]),
            "sequence 1: nan at frame 1, column 1",
        ),
        (lambda: plain().score(np.ones((5, 3))), "expected 2 columns"),
        (lambda: plain(means=MEANS.T).score(MEANS), "means: expected shape"),
        (lambda: plain(transitions=ONWARD.T).score(MEANS), "transitions: each row"),
        (lambda: plain(covariances=-MEANS).score(MEANS), "must be positive"),
        (lambda: plain(covariance="full", covariances=np.ones((3, 2, 2))).sample(), "definite"),
        (lambda: plain(topology="ergodic", transitions=None).sample(), "n_frames: needed"),
        (lambda: plain().sample(2), "no path"),
        (lambda: ds.GMMHMM.from_hmmlearn(hmm.GaussianHMM(2)), "untrained"),
        (lambda: ds.GMMHMM.from_hmmlearn(hmm.PoissonHMM(2)), "got PoissonHMM"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()


def test_without_hmmlearn_the_exchange_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "hmmlearn", None)
    with pytest.raises(ds.InputError, match=r"pip install '\.\[hmmlearn\]'"):
        ds.GMMHMM(1, means=[0.0], covariances=[1.0]).to_hmmlearn()
