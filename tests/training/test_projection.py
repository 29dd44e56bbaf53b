import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles

import deltaspeech as ds

SETTINGS = {"states": 3, "mixtures": 1}


def encoded(folder, width, count, seed=0, nuisance=0.0):
    """Three words between silences, in four directions. Four more vary by `nuisance` alone."""
    folder.mkdir()
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    basis, words = np.linalg.qr(fixed.normal(size=(width, 8)))[0].T, fixed.normal(0, 3, (3, 3, 4))
    utterances = []
    for n in range(count):
        means = np.repeat([[-12, 0, 0, 0], *words[n % 3], [-12, 0, 0, 0]], 8, axis=0)
        hidden = np.hstack([random.normal(means), random.normal(0, nuisance, (40, 4))])
        np.save(folder / f"{n}.npy", random.normal(5 + hidden @ basis, 0.05).astype(np.float32))
        utterances.append(ds.Utterance(f"{folder.name}{n}", folder / f"{n}.npy", "abc"[n % 3]))
    return ds.Corpus(utterances), basis


def projected(recognizer, corpus):
    front_end = recognizer.first_pass.front_end
    return np.array([front_end.given(np.load(each.path)).statics for each in corpus])


def test_features_at_the_limit_are_projected_and_a_saved_model_takes_them(tmp_path):
    train, test = (encoded(tmp_path / f"{n}", 1024, 18, seed=n)[0] for n in (1, 2))
    ds.train(train, out=tmp_path / "model", settings=SETTINGS)
    recognizer = ds.load(tmp_path / "model")
    assert projected(recognizer, test).shape == (18, 40, 40)
    assert [each.text for each in recognizer.transcribe(test)] == [each.text for each in test]
    with pytest.raises(ds.InputError, match="1025 statics a frame; the limit is 1024"):
        ds.train(encoded(tmp_path / "wider", 1025, 3)[0])


def test_pca_keeps_the_training_sets_principal_components_with_silence_low(tmp_path):
    train, test = encoded(tmp_path / "a", 20, 18)[0], encoded(tmp_path / "b", 20, 3, 1, 50)[0]
    comparison = ds.compare(train, test, ["hmm"], settings=SETTINGS | {"dimensions": 3})
    found = projected(comparison.recognizers["hmm"], train)
    frames = np.concatenate([np.load(each.path) for each in train]).astype(float)
    scores = np.linalg.svd(frames - frames.mean(0), full_matrices=False)[0][:, :3]
    assert subspace_angles(found.reshape(-1, 3), scores).max() < 1e-4
    np.testing.assert_allclose(np.cov(found.reshape(-1, 3).T, bias=True), np.eye(3), atol=1e-4)
    assert found[:, :8, 0].mean() < -1


def test_lda_passes_over_directions_that_vary_but_say_nothing(tmp_path):
    train, _ = encoded(tmp_path / "a", 20, 60, nuisance=3)
    frames = np.concatenate([np.load(each.path) for each in train]).astype(float)
    state = np.concatenate([np.repeat([9, *range(n % 3, 9, 3), 9], 8) for n in range(60)])
    means = np.array([frames[state == each].mean(0) for each in range(10)])[state]
    best = frames @ eigh(np.cov(means.T), np.cov((frames - means).T))[1][:, -3:]
    angles = {}
    for method in "pca", "lda":
        recognizer = ds.train(train, settings=SETTINGS | {"projection": method, "dimensions": 3})
        found = projected(recognizer, train).reshape(-1, 3)
        angles[method] = subspace_angles(found, best - best.mean(0)).max()
    assert angles["lda"] < 0.5 < 1 < angles["pca"]


def test_what_cannot_be_projected_is_refused(demo, tmp_path):
    with pytest.raises(ds.InputError, match="not audio"):
        ds.train(demo[0], settings={"projection": "pca"})
    corpus, _ = encoded(tmp_path / "a", 20, 3)
    with pytest.raises(ds.InputError, match="only 20 statics"):
        ds.train(corpus, settings={"dimensions": 21})
    for each in corpus:
        np.save(each.path, np.full((40, 300), 0.1))
    with pytest.raises(ds.InputError, match="same in every frame"):
        ds.train(corpus)
