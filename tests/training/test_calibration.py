from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import deltaspeech as ds
from deltaspeech.recognizer.confidence import DEFAULT_CALIBRATION, TERM_COUNT, Calibration
from deltaspeech.training.calibration import deal_folds, fit_calibration, fit_logistic_regression
from deltaspeech.training.confidence_trials import TRIAL, remove_words

SAVED = Path(__file__).parents[1] / "recognizer/saved/0.1.0"


def draw_trials(count, coefficients, seed=0):
    random, trials = np.random.default_rng(seed), np.zeros(count, TRIAL)
    trials["terms"] = random.normal(size=(count, TERM_COUNT))
    trials["terms"][:, 0] = 1
    trials["is_accepted"] = True
    trials["is_correct"] = random.random(count) < expit(trials["terms"] @ coefficients)
    return trials


def test_regression_reaches_optimum_of_general_optimiser():
    trials = draw_trials(200, np.linspace(-2, 2, TERM_COUNT))
    x, y, weights = trials["terms"], trials["is_correct"], np.linspace(0.1, 2, 200)
    mean, deviations = np.full(TERM_COUNT, 3.0), np.linspace(0.2, 2, TERM_COUNT)

    def compute_cost(w):
        loss = weights @ np.logaddexp(0, (1 - 2 * y) * (x @ w))
        return loss + (((w - mean) / deviations) ** 2).sum() / 2

    actual = fit_logistic_regression(x, y, weights, mean, deviations)
    np.testing.assert_allclose(actual, minimize(compute_cost, mean).x, atol=1e-4)


def test_many_trials_override_prior():
    expected = DEFAULT_CALIBRATION.coefficients + 0.5
    actual = fit_calibration(draw_trials(200_000, expected), DEFAULT_CALIBRATION).coefficients
    np.testing.assert_allclose(actual, expected, atol=0.2)


def test_without_trials_prior_stands_and_rates_are_unknown():
    actual = fit_calibration(np.zeros(0, TRIAL), DEFAULT_CALIBRATION)
    np.testing.assert_allclose(actual.coefficients, DEFAULT_CALIBRATION.coefficients)
    assert actual.error_rates is None


def test_error_rates_count_background_rejections():
    trials = draw_trials(1000, DEFAULT_CALIBRATION.coefficients)
    trials["is_impostor"] = ~trials["is_correct"]
    trials["is_accepted"][::4] = False
    calibration = fit_calibration(trials, DEFAULT_CALIBRATION)
    for threshold, false_rejects, false_accepts in calibration.error_rates:
        confidences = expit(trials["terms"] @ calibration.coefficients)
        is_reported = trials["is_accepted"] & (confidences >= threshold)
        assert false_rejects == pytest.approx(1 - is_reported[trials["is_correct"]].mean())
        assert false_accepts == pytest.approx(is_reported[trials["is_impostor"]].mean())


def test_removed_word_is_never_recognised(demo_model, demo):
    model = ds.load(demo_model)
    reduced = replace(model, first_pass=remove_words(model.first_pass, {"one", "six"}))
    clips = [utterance.path for utterance in demo[0] if "one" in utterance.words][:10]
    texts = [
        text for result in reduced.transcribe(clips, jobs=1) for text, _ in result.alternatives
    ]
    assert texts and not {"one", "six"} & set(" ".join(texts).split())


def test_info_shows_error_rates_until_grammar_changes(demo_model):
    assert "false rejects  false accepts" in ds.info(demo_model)
    assert ds.load(demo_model).using(phrases=["one"]).calibration.error_rates is None


def test_threshold_rejects_unknown_digits(shared):
    corpus = ds.Corpus.load(shared / "corpora/fsdd", "recordings/{text}_{speaker}_*.wav")
    takes = {utterance.id: int(utterance.path.stem.rpartition("_")[2]) for utterance in corpus}
    model = ds.train(corpus.filter(lambda u: u.text >= "4" and 20 <= takes[u.id] < 28), jobs=1)
    test = corpus.filter(lambda utterance: takes[utterance.id] in (30, 31))
    results = model.transcribe([utterance.path for utterance in test], reject=0.5, jobs=1)
    is_known = np.array([utterance.text >= "4" for utterance in test])
    is_accepted = np.array([bool(result.text) for result in results])
    assert is_accepted[is_known].mean() > 0.85 and is_accepted[~is_known].mean() < 0.35


@pytest.mark.parametrize(
    ("speakers", "is_by_speaker"), [("abc", True), ("ab", False), ([None], False)]
)
def test_folds_are_whole_speakers_if_there_are_three(speakers, is_by_speaker):
    corpus = [
        ds.Utterance(f"u{n}", f"{n}.wav", "a", speakers[n % len(speakers)]) for n in range(30)
    ]
    folds = deal_folds(corpus)
    assert (len({folds[e.id] for e in corpus if e.speaker == speakers[0]}) == 1) == is_by_speaker
    assert deal_folds([*corpus, *corpus]) == folds


def test_confidence_on_unseen_voices_is_near_their_accuracy(demo_model, demo):
    found = ds.load(demo_model).transcribe(demo[1], jobs=1)
    accuracy = np.mean([a.text == b.text for a, b in zip(found, demo[1])])
    assert np.mean([each.confidence for each in found]) == pytest.approx(accuracy, abs=0.1)


def test_a_version_1_model_keeps_its_formula(demo):
    model = ds.load(SAVED / "hmm.model")
    for found in model.transcribe([each.path for each in demo[0][:4]], jobs=1):
        wanted = found.alternatives[0][1] * expit((found.score + 2.5) / 0.6)
        assert found.confidence == pytest.approx(wanted, rel=1e-3)


def test_a_damaged_calibration_is_refused(demo_model, tmp_path):
    replace(ds.load(demo_model), calibration=Calibration(np.full(6, np.nan))).save(tmp_path / "m")
    with pytest.raises(ds.InputError, match=r"Calibration\.coefficients"):
        ds.load(tmp_path / "m")
