from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.special import logsumexp
from scipy.stats import norm

import deltaspeech as ds
from deltaspeech.frontend.audio import read_audio, resample
from deltaspeech.recognizer.background import measure_runs
from deltaspeech.runtime.ragged import Ragged

RATE = 8000


def noise(length, slope, seed=0):
    """Its power falls as 1 / f^slope."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=length))
    samples = np.fft.irfft(spectrum / np.arange(1.0, len(spectrum) + 1) ** (slope / 2), length)
    return samples / samples.std()


def hum(hz, harmonics, length=2 * RATE):
    phases = 2 * np.pi * hz * np.arange(length) / RATE
    return sum(np.sin(k * phases) / k for k in range(1, harmonics + 1))


def narrowed(samples):
    return resample(resample(samples, RATE, RATE // 2), RATE // 2, RATE)


def rewritten(corpus, folder, change):
    for n, each in enumerate(corpus):
        soundfile.write(folder / f"{n}.wav", change(n, read_audio(each.path)[0]), RATE)
    return ds.Corpus([replace(each, path=folder / f"{n}.wav") for n, each in enumerate(corpus)])


NONSPEECH = {
    "zeros": np.zeros(RATE),
    "offset": np.ones(RATE),
    "white": noise(RATE, 0),
    "pink": noise(10 * RATE, 1),
    "brown": noise(2 * RATE, 2),
    "padded": np.pad(noise(RATE, 0), RATE),
    "faded": noise(3 * RATE, 0) * np.minimum(np.arange(3 * RATE) / 2000, 1),
    "hum": hum(49.9, 1),
    "buzz": hum(60, 40) + noise(2 * RATE, 0) / 50,
    "beep": np.pad(hum(1000, 1, RATE // 2), RATE // 2) + noise(3 * RATE // 2, 0) / 300,
    "breath": np.pad(noise(2400, 0) * np.hanning(2400), RATE) + noise(2 * RATE + 2400, 1) / 300,
}


@pytest.mark.parametrize("name", NONSPEECH)
def test_nonspeech_has_no_words(demo_model, tmp_path, name):
    model, samples = ds.load(demo_model), NONSPEECH[name] / 20
    assert model.recognize(samples, RATE) == ""
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    (found,) = model.transcribe(tmp_path / "a.wav", jobs=1)
    assert (found.text, found.words, found.confidence, found.error) == ("", (), 0, None)


@pytest.mark.parametrize("name", ["white", "hum", "beep"])
def test_released_model_gets_background_when_loaded(name):
    model = ds.load(Path(__file__).parent / "saved/0.3.0/hmm.model")
    assert model.recognize(NONSPEECH[name] / 20, RATE) == ""


def test_speech_in_equally_loud_noise_has_words(demo_model, demo):
    model = ds.load(demo_model)
    for index, utterance in enumerate(demo[1][:12]):
        speech = read_audio(utterance.path)[0]
        padded = np.pad(speech, index * RATE // 2)
        assert model.recognize(padded + speech.std() * noise(len(padded), index % 3, index), RATE)


def test_ratios_equal_those_of_direct_evaluation(demo_model):
    background, random = ds.load(demo_model).first_pass.background, np.random.default_rng(0)
    hmm, is_silent = background.hmm, background.is_silent
    statics = random.normal(size=(30, 13)).astype(np.float32)
    states = np.repeat([0, 5, 6, 7, 1], [4, 1, 12, 8, 5])
    frames = hmm.windows.apply(statics)

    def score_states(mixtures, inflation=1):
        deviations = np.sqrt(inflation * mixtures.variances)
        scores = norm.logpdf(frames[:, None], mixtures.means, deviations).sum(2)
        parts = np.split(scores + np.log(mixtures.weights), mixtures.first[1:-1], axis=1)
        return np.column_stack([logsumexp(part, 1) for part in parts])

    scores, on_path = score_states(hmm.mixtures), (np.arange(30), states)
    nonspeech = np.maximum(scores[:, is_silent].max(1), score_states(background.noise)[:, 0])
    speech = logsumexp(scores, 1, 1 / len(is_silent))
    word = np.max([scores[on_path], score_states(hmm.mixtures, 2)[on_path], nonspeech - 0.5], 0)
    grammar = np.where(is_silent[states], nonspeech, word)
    by_state = [(scores[on_path] - speech)[states == state].mean() for state in (5, 6, 7)]

    (actual,) = background.compare_paths(Ragged.of([statics]), Ragged.of([states]))
    assert actual.total == pytest.approx(
        (grammar - np.maximum(nonspeech, speech - 3)).sum(), abs=0.02
    )
    assert actual.nonspeech == pytest.approx((grammar - nonspeech).sum(), abs=0.02)
    assert actual.speech == pytest.approx(np.mean(by_state), abs=0.01)


def test_runs_end_with_their_path():
    paths = Ragged.of([np.array([3, 3, 4]), np.array([4, 4, 4, 3])])
    assert measure_runs(paths).tolist() == [2, 2, 1, 3, 3, 3, 1]


def test_unlisted_speech_does_not_give_only_phrase(demo_model, demo):
    model = ds.load(demo_model).using(phrases=["seven zero"])
    others = [u.path for u in demo[1] if len(u.words) > 2 and not {"seven", "zero"} & set(u.words)]
    assert others and not any(result.text for result in model.transcribe(others, jobs=1))


def test_unknown_label_trains_background_and_stays_out_of_grammar(demo):
    known = {"one", "two", "three", "four", "five"}
    everything = ds.Corpus.load(ds.fetch("demo") / "train.csv")
    words = everything.filter(lambda utterance: len(utterance.words) == 1)
    train = [u if u.text in known else replace(u, text="_unknown_") for u in words]
    plain, informed = (
        ds.train(ds.Corpus(utterances), jobs=1)
        for utterances in ([u for u in train if u.text in known], train)
    )
    first_pass = informed.first_pass
    assert {first_pass.lexicon.words[word] for word in first_pass.grammar.vocabulary} == known
    test = ds.Corpus.load(ds.fetch("demo") / "test.csv").filter(lambda u: len(u.words) == 1)
    plain_errors, informed_errors = (
        sum(model.recognize(u.path) != (u.text if u.text in known else "") for u in test)
        for model in (plain, informed)
    )
    assert informed_errors < plain_errors


def test_nonspeech_clip_changes_no_words_of_its_speaker(demo_model, demo, tmp_path):
    model, clips = ds.load(demo_model), [replace(each, speaker="a") for each in demo[1][:8]]
    soundfile.write(tmp_path / "a.wav", noise(RATE, 0) / 20, RATE)
    hiss = ds.Utterance("a", tmp_path / "a.wav", speaker="a")
    first, *others = model.transcribe(ds.Corpus([hiss, *clips]), jobs=1)
    alone = model.transcribe(ds.Corpus(clips), jobs=1)
    assert first.text == "" and [e.text for e in others] == [e.text for e in alone]


def test_a_model_of_held_sounds_still_tells_them_apart(tmp_path):
    def tone(hz, seed):
        return hum(hz, 3, RATE) / 5 + noise(RATE, 0, seed) / 100

    clips = []
    for n in range(12):
        soundfile.write(tmp_path / f"{n}.wav", tone((300, 700)[n % 2], n), RATE)
        clips.append(ds.Utterance(str(n), tmp_path / f"{n}.wav", ("low", "high")[n % 2]))
    model = ds.train(ds.Corpus(clips), "hmm", jobs=1)
    assert [model.recognize(tone(hz, 99), RATE) for hz in (300, 700)] == ["low", "high"]


def test_missing_bands_explain_rejection_and_cause_none(demo_model, demo, tmp_path, caplog):
    model = ds.load(demo_model)
    clips = rewritten(demo[1][:6], tmp_path, lambda _, samples: narrowed(samples))
    model.transcribe(demo[1][:6], reject=1.0, jobs=1)
    assert not caplog.text
    results = model.transcribe(clips, jobs=1)
    assert not any(result.error for result in results)
    assert all(result.text for result, clip in zip(results, clips) if len(clip.words) > 1)
    model.transcribe(clips, reject=1.0, jobs=1)
    assert caplog.text.count(".wav: rejected or doubtful. From about") > len(clips) / 2


@pytest.mark.parametrize("name", ["brown", "hum"])
def test_nonspeech_gives_no_warning_about_bands(demo_model, name, caplog):
    assert not ds.load(demo_model).recognize(NONSPEECH[name] / 20, RATE) and not caplog.text
