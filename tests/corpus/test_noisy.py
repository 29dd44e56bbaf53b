import pickle
import shutil

import numpy as np
import pytest
import soundfile
from scipy.signal import welch

import deltaspeech as ds
from deltaspeech.corpus.noisy import read_noises, with_noise
from deltaspeech.frontend.noise import Coloured
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.plots.clips import sound_of
from deltaspeech.recognizer.clips import speech_of
from deltaspeech.training.cache import fingerprint

RATE = 8000
POWER = 0.1**2 / 2


def tone(hz, seconds, rate=RATE):
    return 0.1 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


def saved(path, samples, rate=RATE):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, rate, "FLOAT")
    return ds.Utterance(path.stem, path)


def added(utterance):
    return utterance.read()[0] - soundfile.read(utterance.path)[0]


@pytest.fixture
def corpus(tmp_path):
    return ds.Corpus(saved(tmp_path / f"{hz}.wav", tone(hz, 1)) for hz in (400, 500))


@pytest.mark.parametrize("pause", [0, 3])
@pytest.mark.parametrize("snr", [-5, 20])
def test_the_snr_is_against_the_speech_and_not_its_pauses(tmp_path, pause, snr):
    one = saved(tmp_path / "a.wav", np.pad(tone(400, 1), pause * RATE) + 0.05)
    (noisy,) = with_noise(ds.Corpus([one]), Coloured(), snr)
    assert 10 * np.log10(POWER / added(noisy).var()) == pytest.approx(snr, abs=0.01)


def test_an_utterance_has_its_own_noise_whatever_its_name_or_company(corpus, tmp_path):
    first, second = with_noise(corpus, Coloured(0), 10)
    moved = ds.Utterance("other", shutil.copy(second.path, tmp_path / "other.wav"))
    (alone,) = pickle.loads(pickle.dumps(with_noise(ds.Corpus([moved]), Coloured(0), 10)))
    assert np.array_equal(added(alone), added(second))
    reseeded = with_noise(corpus, Coloured(0), 10, seed=1)[1]
    for other in first, reseeded:
        assert abs(np.corrcoef(added(other), added(second))[0, 1]) < 0.05
    louder = with_noise(corpus, Coloured(0), 4)[1]
    np.testing.assert_allclose(added(louder), added(second) * 10**0.3, atol=1e-6)


def test_a_second_noise_is_new_and_is_set_against_the_speech_alone(corpus):
    twice = with_noise(with_noise(corpus, Coloured(0), 0), Coloured(0), 0)
    assert added(twice[0]).var() == pytest.approx(2 * POWER, rel=0.05)


@pytest.mark.parametrize("exponent", [0, 1, 2])
def test_coloured_noise_has_its_slope(exponent):
    hz, power = welch(Coloured(exponent).draw(80_000, RATE, np.random.default_rng(0)), RATE)
    slope = np.polyfit(np.log(hz[8:-1]), np.log(power[8:-1]), 1)[0]
    assert slope == pytest.approx(-exponent, abs=0.05)


@pytest.mark.parametrize("seconds", [0.25, 5])
def test_recorded_noise_is_resampled_and_lasts_to_the_end(corpus, tmp_path, seconds):
    saved(tmp_path / "noises" / "hum.wav", tone(1000, seconds, 44_100), 44_100)
    noise = added(with_noise(corpus, read_noises(tmp_path / "noises"), 10)[0])
    assert np.abs(np.fft.rfft(noise)).argmax() == 1000
    np.testing.assert_allclose(noise.reshape(10, -1).var(1), POWER / 10, rtol=0.02)


def test_silent_stretches_of_a_noise_are_passed_over(corpus, tmp_path):
    noise = saved(tmp_path / "noises" / "late.wav", np.pad(tone(1000, 2), (10 * RATE, 0)))
    for seed in range(5):
        noisy = with_noise(corpus, read_noises(noise.path), 10, seed)
        assert added(noisy[0]).var() == pytest.approx(POWER / 10, rel=1e-3)


def test_a_loud_mix_is_turned_down_and_not_clipped(corpus):
    samples = with_noise(corpus, Coloured(0), -30)[0].read()[0]
    assert (np.abs(samples) >= 1).sum() == 1


def test_the_front_end_and_the_report_hear_the_noise(corpus):
    noisy, front_end = with_noise(corpus, Coloured(), 0)[0], FrontEnd(ds.MelSettings(), RATE)
    samples = noisy.read()[0]
    expected = front_end.speech(samples, RATE).statics
    assert np.array_equal(speech_of(noisy, front_end).statics, expected)
    assert np.array_equal(sound_of(noisy, None, 0.25, 0.5).samples, samples[2000:4000])


def test_stage_keys_follow_the_noise_its_level_and_its_seed(corpus, tmp_path):
    def key(*arguments):
        return fingerprint(with_noise(corpus, read_noises(tmp_path / "noises"), *arguments))

    saved(tmp_path / "noises" / "hum.wav", tone(1000, 1))
    keys = [fingerprint(corpus), key(5), key(6), key(5, 1)]
    assert key(5.0) == keys[1]
    saved(tmp_path / "noises" / "hum.wav", tone(900, 2))
    assert len({*keys, key(5)}) == 5


def test_what_cannot_be_mixed_is_refused(tmp_path):
    with pytest.raises(ds.InputError, match="no such folder"):
        read_noises(tmp_path / "absent")
    with pytest.raises(ds.InputError, match="no audio files"):
        read_noises(tmp_path)
    saved(tmp_path / "quiet.wav", np.zeros(RATE))
    with pytest.raises(ds.InputError, match=r"quiet\.wav: is silent"):
        read_noises(tmp_path)
    with pytest.raises(ds.InputError, match="holds features"):
        with_noise(ds.Corpus([ds.Utterance("a", tmp_path / "a.npy")]), Coloured(), 5)
