import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import deltaspeech as ds
from deltaspeech.frontend.audio import read_audio, resample
from deltaspeech.frontend.speech import FrontEnd

SPEECH = read_audio(ds.fetch("demo") / "test/f2_04.flac")[0]


@pytest.mark.parametrize("preset", ["kaldi", "htk", "librosa"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"energy": "raw"},
        {"energy": "c0", "spectrum": "magnitude"},
        {"kind": "fbank", "energy": "raw"},
        {"n_cepstra": 1, "hop_ms": 100},
    ],
)
def test_column_0_is_the_level_and_no_column_depends_on_loudness(preset, changes):
    front_end = FrontEnd(ds.MelSettings.preset(preset, **changes), 8000)
    noise = np.random.default_rng(0).normal(0, 0.1, 16000).astype(np.float32)
    noise[:8000] /= 5
    loud, quiet = (front_end.speech(noise * gain, 8000).statics for gain in (1, 0.25))
    assert_allclose(loud, quiet, atol=5e-3)
    assert loud[:2, 0].max() < loud[-3:-1, 0].min() - 1


def test_settings_without_a_level_are_refused():
    with pytest.raises(ds.InputError, match=r"mel\.energy"):
        FrontEnd(ds.MelSettings(energy="none"), 8000)


def test_one_recording_is_recognised_alike_however_it_is_saved(demo, demo_model, tmp_path):
    recognizer = ds.load(demo_model)
    assert recognizer.sample_rate == 8000
    for utterance in demo[1][:4]:
        samples = read_audio(utterance.path)[0]
        wide = resample(samples, 8000, 44100)
        for name, (data, rate, subtype, container) in {
            "stereo.wav": (np.column_stack([wide, wide / 2]), 44100, "PCM_24", None),
            "float.wav": (resample(samples, 8000, 48000), 48000, "FLOAT", None),
            "lossy.mp3": (wide, 44100, None, None),
            "mu.wav": (samples, 8000, "ULAW", None),
            "nist.sph": (samples, 8000, "PCM_16", "NIST"),
            "quiet.wav": (samples / 10, 8000, "PCM_16", None),
            "padded.wav": (np.pad(samples, 8000), 8000, "PCM_16", None),
        }.items():
            soundfile.write(tmp_path / name, data, rate, subtype, format=container)
            assert recognizer.recognize(tmp_path / name) == recognizer.recognize(utterance), name
    with pytest.raises(ds.InputError, match=r"4000 Hz.*8000 Hz"):
        recognizer.recognize(SPEECH, 4000)
