import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS


@pytest.fixture(scope="module")
def model(demo_model):
    return ds.load(demo_model)


def test_unseen_voices_are_recognised_from_lone_files(model, demo):
    wrong = sum(model.recognize(each.path) != each.text for each in demo[1])
    assert wrong <= 3


@pytest.mark.parametrize("gain", [0.05, 1.0])
@pytest.mark.parametrize("noise", [0.0, 1e-5, 3e-4])
def test_loudness_and_surrounding_silence_change_nothing(model, demo, gain, noise):
    for each in demo[1][:8]:
        samples, rate = soundfile.read(each.path)
        pad = noise * np.random.default_rng(0).standard_normal(2 * rate)
        changed = gain * np.concatenate([pad, samples, pad])
        assert model.recognize(changed, rate) == model.recognize(each.path)


def test_a_lone_file_does_not_depend_on_the_other_files(model, demo):
    paths = [each.path for each in demo[1]]
    assert model.transcribe(paths)[3] == model.transcribe(paths[3])[0]
    assert model.transcribe(paths[::-1], jobs=1)[::-1] == model.transcribe(paths, jobs=2)


def test_word_times_follow_leading_zeros(model, demo, tmp_path):
    samples, rate = soundfile.read(demo[1][0].path)
    soundfile.write(tmp_path / "late.wav", np.concatenate([np.zeros(rate), samples]), rate)
    plain, late = model.transcribe([demo[1][0].path, tmp_path / "late.wav"])
    np.testing.assert_allclose(
        [w.start for w in late.words], [w.start + 1 for w in plain.words], atol=1e-5
    )


def test_audio_below_the_models_rate_names_both_rates(model):
    with pytest.raises(ds.InputError, match=r"4000 Hz.*8000 Hz"):
        model.recognize(np.zeros(4000), 4000)


def test_an_explanation_agrees_with_the_public_score(model, demo):
    found = model.explain(demo[1][0].path)
    score = ds.trajectory_score(found.statics, found.means, found.variances, ds.Windows.kaldi())
    np.testing.assert_allclose(found.score, score, rtol=1e-8)
    np.testing.assert_allclose(
        found.trajectory, ds.generate(found.means, found.variances)[0], atol=1e-8
    )
    assert model.explain(demo[1][0].path, "one").score.independent < found.score.independent


def test_training_is_the_same_for_any_order_and_number_of_jobs(demo, tmp_path):
    corpus, settings = demo[0][:75], {"lm_weight": 14}
    ds.train(corpus, out=tmp_path / "a", settings=settings, jobs=1)
    ds.train(corpus[::-1], out=tmp_path / "b", settings=settings, jobs=2)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["a", "b"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_system_recognises_alike_after_saving_and_loading(system, demo, tmp_path):
    trained = ds.train(demo[0][:75], system, out=tmp_path / "m", settings={"lm_weight": 10})
    before, after = trained.transcribe(demo[0][:6]), ds.load(tmp_path / "m").transcribe(demo[0][:6])
    assert before == after
    assert sum(found.text == each.text for found, each in zip(after, demo[0])) >= 5


def test_one_utterance_is_enough_to_train_on(demo):
    only = demo[0][:1]
    assert ds.train(only).recognize(only[0].path) == only[0].text


def test_a_wrong_transcript_and_a_short_clip_are_listed(demo, tmp_path, caplog):
    soundfile.write(tmp_path / "short.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 600), 8000)
    victim = next(each for each in demo[0] if len(each.words) == 3 and "six" not in each.words)
    corpus = [replace(each, text="six six six") if each is victim else each for each in demo[0]]
    corpus.append(ds.Utterance("short", tmp_path / "short.wav", "one two three"))
    ds.train(ds.Corpus(corpus), settings={"lm_weight": 14})
    assert f"{victim.path}: kept, but sounds more like" in caplog.text
    assert "short.wav: left out" in caplog.text


def test_damage_anywhere_in_a_model_is_refused_or_harmless(demo_model, demo, tmp_path):
    whole, path, rng = demo_model.read_bytes(), tmp_path / "bad.model", np.random.default_rng(0)
    for cut in 0, 10, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:cut])
        with pytest.raises(ds.InputError, match=r"bad\.model"):
            ds.load(path)
    for place in rng.integers(len(whole), size=60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            ds.load(path).save(tmp_path / "again")
        except ds.InputError:
            continue
        assert (tmp_path / "again").read_bytes() == whole


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 99}, "upgrade"), ({"value": {"type": "os:system", "fields": {}}}, "os:system")],
)
def test_a_newer_format_or_a_foreign_class_is_refused(demo_model, tmp_path, change, message):
    with zipfile.ZipFile(demo_model) as old, zipfile.ZipFile(tmp_path / "m", "w") as new:
        new.writestr("index.json", json.dumps(json.loads(old.read("index.json")) | change))
    with pytest.raises(ds.InputError, match=message):
        ds.load(tmp_path / "m")


@pytest.mark.parametrize("system", SYSTEMS)
def test_clips_too_short_or_silent_upset_no_system(system, demo, tmp_path):
    rng = np.random.default_rng(0)
    soundfile.write(tmp_path / "short.wav", rng.uniform(-0.1, 0.1, 250), 8000)
    soundfile.write(tmp_path / "zeros.wav", np.zeros(8000), 8000)
    # Enough short clips of one speaker to fill a shard in which nothing can be aligned.
    odd = [ds.Utterance(f"z{n}", tmp_path / "short.wav", "one two", "z") for n in range(400)]
    corpus = demo[0][:50] + ds.Corpus([*odd, ds.Utterance("quiet", tmp_path / "zeros.wav", "")])
    model = ds.train(corpus, system, settings={"lm_weight": 10, "units": "letters"})
    for name in "short.wav", "zeros.wav":
        (found,) = model.transcribe(tmp_path / name, reject=0.5)
        assert found.text == ""
        assert ("too short" in (found.error or "")) == (name == "short.wav")
