import json

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.corpus.arctic import Phones, load_speaker
from deltaspeech.experiment.synthesis.data import Sentence, _sentence
from deltaspeech.experiment.synthesis.study import measures, run_study


def test_a_frame_takes_the_phone_under_its_centre_and_pauses_lie_beyond_the_ends():
    phones = Phones(["a", "pau", "b"], np.array([0.03, 0.05, 0.06]))
    found = _sentence(np.zeros((7, 13)), phones, ["a", "b", "pau"])
    assert found.phones[:, 2].tolist() == [0, 0, 2, 2, 1, 1, 1]
    assert found.phones[0].tolist() == [2, 2, 0, 2, 1] and found.speech.sum() == 5
    assert np.isfinite(found.timings).all()


def test_samples_of_the_predicted_density_have_a_variance_ratio_of_one():
    rng, windows = np.random.default_rng(0), ds.Windows.hts()
    means, variances = rng.normal(size=(3000, 6)), rng.uniform(0.1, 2, (3000, 6))
    sample, _ = ds.generate(
        means + np.sqrt(variances) * rng.normal(size=(3000, 6)), variances, windows
    )
    sentence = Sentence(None, None, sample, np.ones(3000, bool))
    assert measures(sentence, means, variances, windows)[2] == pytest.approx(1, abs=0.07)
    assert measures(sentence, means, variances / 3, windows)[2] == pytest.approx(1 / 3, abs=0.03)


def test_training_through_z_gives_the_better_density_and_truer_variances(shared, tmp_path):
    pytest.importorskip("torch")
    parts, labels = load_speaker("slt", shared / "corpora/cmu_us_slt_arctic")
    parts = parts[0][:48], parts[1][:4], parts[1][4:12]
    study = run_study(parts, labels, tmp_path, {"epochs": 6}, 1, "")
    rows = json.loads((tmp_path / "results.json").read_text())["systems"]
    assert rows["trajectory"]["log_density"] > rows["independent"]["log_density"] + 1
    assert rows["independent"]["variance_ratio"] < 0.6 < rows["trajectory"]["variance_ratio"]
    assert "distortion" in str(study)
