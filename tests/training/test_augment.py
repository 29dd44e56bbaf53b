import logging
from dataclasses import replace

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.corpus.headers import measure
from deltaspeech.corpus.noisy import with_noise
from deltaspeech.frontend.noise import Babble, Coloured
from deltaspeech.training.augment import distorted
from deltaspeech.training.job import start_job
from deltaspeech.training.pipeline import fit

SETTINGS = {"lm_weight": 10, "adapt": False, "mixtures": 2}


def test_a_model_trained_with_copies_makes_fewer_errors_in_noise(demo):
    test = with_noise(demo[1], Coloured(0), 5)
    settings = {"lm_weight": 10, "adapt": False}
    plain, augmented = (
        ds.compare(demo[0][::2], test, ["hmm"], settings=settings | {"augment": each})
        for each in (False, True)
    )
    assert augmented.systems["hmm"]["errors"] < 0.6 * plain.systems["hmm"]["errors"]


def test_copies_have_every_kind_of_distortion_and_follow_the_seed(demo):
    measured = measure(demo[0])[0]
    copies = [item.utterance for copy in range(3) for item in distorted(measured, 0, copy)]
    kinds = {type(noise.source).__name__ for each in copies for noise in each.distortion.noises}
    assert kinds == {"Coloured", "Restless", "Babble", "Clicks"}
    for part in "room", "band":
        assert 0 < sum(getattr(each.distortion, part) is not None for each in copies) < len(copies)
    assert {np.sign(each.distortion.speed - 1) for each in copies} == {-1, 0, 1}
    assert len(set(copies)) == len(copies)
    assert distorted(measured, 0, 1) == distorted(measured, 0, 1) != distorted(measured, 1, 1)


def test_copies_keep_their_ids_and_babble_is_of_the_other_training_utterances(demo):
    """A held-out cut goes by id, so it takes an utterance together with its copies."""
    corpus = demo[0][::6]
    with start_job(SETTINGS | {"augment": True}, None, None, 1, None) as job:
        batches = fit(corpus, ["hmm"], job).aligned.get().map(lambda batch: batch.utterances)
        heard = [each for batch in batches for each in batch]
    assert sorted(each.id for each in heard) == sorted(6 * [each.id for each in corpus])
    voices = [
        (each.path, voice[0])
        for each in heard
        if each.distortion and isinstance(source := each.distortion.noises[0].source, Babble)
        for voice in source.voices
    ]
    assert sum(not each.is_copy for each in heard) == len(corpus)
    assert voices and all(own != other in corpus.files for own, other in voices)


def test_a_bad_recording_is_reported_once(demo, tmp_path, caplog):
    caplog.set_level(logging.WARNING, "deltaspeech")
    corpus = ds.Corpus([replace(demo[0][0], path=tmp_path / "gone.wav"), *demo[0][1::12]])
    with start_job(SETTINGS | {"augment": True, "skip_bad": True}, None, None, 1, None) as job:
        problems = fit(corpus, ["hmm"], job).audit.get()
    assert [name for name, _ in problems] == [corpus[0].id]
    assert caplog.text.count("gone.wav") == 1


def test_features_cannot_be_augmented(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(50, 13)))
    corpus = ds.Corpus([ds.Utterance("a", tmp_path / "a.npy", "yes")])
    with pytest.raises(ds.InputError, match="augment: needs audio"):
        ds.train(corpus, settings={"augment": True})
