import numpy as np
import pytest
import soundfile
from scipy.signal import butter, freqs, spectrogram

from deltaspeech.frontend.distortion import Distortion, Noise, Room
from deltaspeech.frontend.noise import Babble, Clicks, Coloured, Restless

RATE = 8000
IMPULSE = np.eye(1, RATE, 100, dtype=np.float32)[0] / 100


def tone(hz, level=0.1):
    return (level * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE)).astype(np.float32)


def drawn(source, count=10 * RATE):
    return source.draw(count, RATE, np.random.default_rng(0))


def test_speed_changes_length_and_pitch_together():
    faster = Distortion(speed=1.25).apply(tone(400), RATE)
    assert len(faster) == RATE / 1.25
    assert np.abs(np.fft.rfft(faster, RATE)).argmax() == 500


def test_a_room_has_its_decay_time_and_its_share_of_direct_sound():
    response = Distortion(room=Room(0.5, 6)).apply(IMPULSE, RATE)[100:].astype(float) ** 2
    assert 10 * np.log10(response[0] / response[1:].sum()) == pytest.approx(6, abs=0.01)
    early, late = (response[start : start + 800].sum() for start in (1, 1 + RATE // 4))
    assert 10 * np.log10(early / late) == pytest.approx(30, abs=1.5)


def test_a_band_limit_has_the_gain_of_two_butterworth_filters():
    gain = np.abs(np.fft.rfft(Distortion(band=(300, 3000)).apply(100 * IMPULSE, RATE)))
    hz = np.arange(100, 4000, 100)
    high, low = (butter(4, *each, analog=True) for each in ((300, "high"), (3000, "low")))
    np.testing.assert_allclose(gain[hz], abs(freqs(*high, hz)[1] * freqs(*low, hz)[1]), atol=0.01)


def test_each_noise_varies_along_its_own_axes():
    def spreads(source):
        """Of the spectrogram in decibels: over time, over frequency, and what is left."""
        power = spectrogram(drawn(source), RATE, "hann", 128, 0)[2][1:65, :624]
        level = 10 * np.log10(power.reshape(16, 4, -1, 4).mean((1, 3)))
        rest = level - level.mean(0) - level.mean(1, keepdims=True)
        return [bool(each.std() > 3) for each in (level.mean(0), level.mean(1), rest)]

    assert spreads(Coloured(0)) == [False, False, False]
    assert spreads(Coloured(0, flutter=8)) == [True, False, False]
    assert spreads(Coloured(0, ripple=8)) == [False, True, False]
    assert spreads(Restless(Coloured(0), 8, 0.2, 200))[2]


def test_restless_noise_without_gains_is_the_noise_itself():
    plain = drawn(Coloured(), 9 * 128)[128:]
    np.testing.assert_allclose(drawn(Restless(Coloured(), 0, 0.1, 99), 800), plain[:800], atol=1e-9)


def test_clicks_come_at_their_rate_with_silence_between():
    sounding = drawn(Clicks(Coloured(0), 10, 0.0002)) != 0
    assert 70 < np.count_nonzero(np.diff(sounding.astype(int)) == 1) < 130


def test_the_voices_of_babble_are_equally_loud(tmp_path):
    for hz, level in (300, 0.5), (700, 0.01):
        soundfile.write(tmp_path / f"{hz}.wav", tone(hz, level), RATE)
    babble = Babble(tuple((path, 0.0, None, None) for path in tmp_path.iterdir()))
    spectrum = np.abs(np.fft.rfft(drawn(babble, 2 * RATE)))
    assert spectrum[600] == pytest.approx(spectrum[1400], rel=0.01)


@pytest.mark.parametrize("samples", [[0.5], [0.5, -0.5], [0.0] * 500])
def test_the_shortest_and_the_silent_recordings_survive_everything(samples):
    colour = Coloured(1, 5, 5)
    sources = colour, Restless(colour, 9, 0.1, 99), Clicks(colour, 3, 0.1), Babble(())
    everything = Distortion(1.1, Room(0.3, 3), tuple(Noise(s, 5) for s in sources), (300, 3000))
    altered = everything.apply(np.array(samples, np.float32), RATE)
    assert len(altered) and np.isfinite(altered).all()
