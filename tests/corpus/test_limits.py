import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.corpus import given_features
from deltaspeech.formats import stored


def test_a_manifest_holds_the_transcript_of_a_hundred_hours(tmp_path):
    (tmp_path / "long.csv").write_text("path,text\na.wav," + "word " * 10**6)
    assert len(ds.Corpus.load(tmp_path / "long.csv")[0].words) == 10**6


def test_features_are_written_past_the_size_that_can_be_read(tmp_path, demo, monkeypatch):
    monkeypatch.setattr(stored, "MAX_VALUES", 100)
    ds.write_features(demo[1][0].path, tmp_path / "a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), ds.features(demo[1][0].path))
    with pytest.raises(ds.InputError, match="limits"):
        ds.read_features(tmp_path / "a.npy")


def test_a_matrix_is_read_once_for_all_its_segments_and_again_if_it_changes(tmp_path, monkeypatch):
    reads, read = [], given_features.read_stored
    monkeypatch.setattr(given_features, "read_stored", lambda *at: reads.append(at) or read(*at))
    for rows in 500, 600:
        np.save(tmp_path / "a.npy", values := np.random.default_rng(rows).normal(size=(rows, 2)))
        for n in range(5):
            segment = ds.Utterance("a", tmp_path / "a.npy", start=n, end=n + 1)
            found = given_features.read_features_of(segment).values
            np.testing.assert_array_equal(found, values[100 * n : 100 * n + 100])
    assert len(reads) == 2


def test_development_audio_past_the_limit_is_refused_before_training(tmp_path, demo, monkeypatch):
    soundfile.write(tmp_path / "long.wav", np.zeros(1801 * 1000, np.int16), 1000)
    monkeypatch.setattr("deltaspeech.training.train.plan_training", None)
    with pytest.raises(ds.InputError, match=r"lasts 30\.1 minutes, and the limit .* is 30"):
        ds.train(demo[0][:5], dev=ds.Corpus([ds.Utterance("a", tmp_path / "long.wav", "one")]))
