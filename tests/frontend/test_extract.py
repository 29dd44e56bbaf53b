import json
from dataclasses import asdict, replace

import kaldi_native_fbank
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import read_audio, resample
from deltaspeech.frontend.extract import features, mfcc
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.inputs import bundled

CLIP = bundled("data") / "demo/test/f2_04.flac"
SPEECH = read_audio(CLIP)[0]


def kaldi_native(samples, rate, settings):
    options = kaldi_native_fbank.MfccOptions()
    frame, mel = options.frame_opts, options.mel_opts
    frame.samp_freq, frame.dither, frame.window_type = rate, 0, settings.taper
    frame.frame_length_ms, frame.frame_shift_ms = settings.window_ms, settings.hop_ms
    frame.preemph_coeff, mel.num_bins = settings.preemphasis, settings.n_filters
    mel.low_freq, mel.high_freq = settings.low_hz, settings.high_hz or 0
    options.num_ceps, options.cepstral_lifter = settings.n_cepstra, settings.lifter
    options.use_energy = settings.energy == "raw"
    online = kaldi_native_fbank.OnlineMfcc(options)
    online.accept_waveform(rate, (samples * 32768).tolist())
    online.input_finished()
    return np.array([online.get_frame(t) for t in range(online.num_frames_ready)])


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"energy": "c0", "taper": "hamming", "lifter": 0, "preemphasis": 0.5, "n_cepstra": 5},
        {"window_ms": 32, "hop_ms": 8, "n_filters": 30, "n_cepstra": 20, "high_hz": 3400},
    ],
)
def test_statics_equal_kaldi_native_fbanks(rate, changes):
    settings, samples = MelSettings(**changes), np.pad(SPEECH, 2000)
    expected = kaldi_native(samples, rate, settings)
    assert_allclose(mfcc(samples, rate, settings), expected, atol=2e-3, rtol=0)


def test_features_are_float32_statics_with_their_deltas():
    result = features(CLIP)
    assert (result.shape, result.dtype) == ((1 + (len(SPEECH) - 200) // 80, 39), np.float32)
    assert_array_equal(result, Windows.kaldi().apply(mfcc(SPEECH, 8000)))
    assert_array_equal(features(CLIP, windows=Windows.hts()), Windows.hts().apply(mfcc(CLIP)))


def test_a_frame_is_the_same_to_the_bit_wherever_the_signal_is_cut():
    whole = mfcc(SPEECH, 8000)
    for first, count in (0, 1), (3, 8), (5, 61):
        piece = SPEECH[80 * first : 80 * (first + count - 1) + 200]
        assert_array_equal(mfcc(piece, 8000), whole[first : first + count])


def test_a_loud_burst_does_not_change_the_frames_before_it():
    quiet = mfcc(SPEECH / 1000, 8000)
    burst = np.concatenate([SPEECH / 1000, np.tile([1, -1], 400)])
    assert_array_equal(mfcc(burst, 8000)[: len(quiet)], quiet)


def test_silence_is_finite_whatever_its_offset():
    silence = features(np.zeros(400), 16000)
    assert silence.shape == (1, 39) and np.isfinite(silence).all()
    assert_array_equal(features(np.full(400, 0.3), 16000), silence)


def test_a_file_is_resampled_to_the_rate_asked_for(tmp_path):
    soundfile.write(tmp_path / "a.wav", SPEECH, 16000)
    assert_array_equal(mfcc(tmp_path / "a.wav", 8000), mfcc(resample(SPEECH, 16000, 8000), 8000))


def test_a_file_shorter_than_one_window_is_named(tmp_path):
    soundfile.write(tmp_path / "a.wav", SPEECH[:199], 8000)
    with pytest.raises(InputError, match=r"a\.wav: .* less than one 25 ms window"):
        mfcc(tmp_path / "a.wav")


def test_settings_survive_json_and_count_in_whole_samples():
    settings = replace(MelSettings.preset("kaldi"), energy="c0")
    assert MelSettings(**json.loads(json.dumps(asdict(settings)))) == settings
    assert settings.frame_samples(22050) == (551, 220)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"energy": "loud"}, "energy"),
        ({"hop_ms": 0}, "hop_ms"),
        ({"hop_ms": "ten"}, "hop_ms"),
        ({"lifter": float("nan")}, "lifter"),
        ({"n_cepstra": 24}, "n_cepstra"),
        ({"n_filters": 128}, "empty"),
        ({"high_hz": 7600}, "8000 Hz does not hold"),
        ({"dither": 1}, "no setting is called dither"),
    ],
)
def test_impossible_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        mfcc(SPEECH, 8000, MelSettings.preset("kaldi", **changes))


@pytest.mark.parametrize("rate", [None, 0, 16, 8000.5, "8000"])
def test_an_array_needs_a_real_sample_rate(rate):
    with pytest.raises(InputError, match="rate"):
        mfcc(SPEECH, rate)
