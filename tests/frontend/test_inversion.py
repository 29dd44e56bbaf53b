import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import deltaspeech as ds

PRESETS = [
    "kaldi",
    "htk",
    ds.MelSettings.preset("kaldi", kind="fbank"),
    ds.MelSettings.preset("librosa", window_samples=200, hop_samples=80, n_filters=24),
]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_sound_has_the_statics_and_the_loudness_that_it_was_made_from(demo, preset):
    samples, rate = soundfile.read(demo[1][0].path)
    statics = ds.mfcc(samples, rate, preset)
    sound = ds.to_audio(statics, rate, preset)
    again = ds.mfcc(sound, rate, preset)
    assert sound.dtype == np.float32 and again.shape == statics.shape
    assert np.mean((again - statics) ** 2) < 0.15 * statics.var(0).mean()
    assert sound.std() == pytest.approx(samples.std(), rel=0.3)


@pytest.mark.parametrize(
    ("statics", "message"),
    [(np.zeros((5, 39)), "only the statics"), (np.full((5, 13), 1e4), "large")],
)
def test_what_is_not_statics_is_refused(statics, message):
    with pytest.raises(ds.InputError, match=message):
        ds.to_audio(statics, 8000)


def test_librosa_compiles_only_what_inversion_calls_and_still_works_afterwards(tmp_path):
    program = """
import sys, pathlib, numpy as np, deltaspeech as ds
ds.to_audio(np.zeros((9, 13)), 8000)
print(*{path.name.split("-")[0] for path in pathlib.Path(sys.argv[1]).rglob("*.nbi")})
import librosa
print(librosa.util.abs2(np.array([3 + 4j]))[0])
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], env=environment)
    compiled, value = printed.splitlines()
    assert len(compiled.split()) <= 2 and float(value) == 25
