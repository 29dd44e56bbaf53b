import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.frontend.audio import read_audio
from deltaspeech.frontend.clicks import without_clicks


@pytest.mark.parametrize("length", [1, 40, 160])
@pytest.mark.parametrize("place", [0, 0.1, 0.5, 1])
def test_a_click_is_removed_and_the_rest_stays(length, place):
    clean = read_audio(ds.fetch("demo") / "test/f2_04.flac")[0] / 20
    low, samples = round(place * (len(clean) - length)), clean.copy()
    samples[low : low + length] = 0.9 * np.random.default_rng(0).choice([-1, 1], length)
    mended = without_clicks(samples, 8000)
    changed = np.flatnonzero(mended != clean)
    assert abs(mended).max() <= abs(clean).max()
    assert (abs(changed - low) < 400).all()


def test_speech_is_returned_as_it_is(demo):
    for each in demo[1]:
        samples, rate = read_audio(each.path)
        assert without_clicks(samples, rate) is samples


def test_a_click_near_full_scale_is_removed_from_beside_loud_speech():
    clean = np.pad(read_audio(ds.fetch("demo") / "test/f2_04.flac")[0], 2000)
    clean *= 0.6 / abs(clean).max()
    samples = clean.copy()
    samples[1000:1010] = 0.95
    assert np.array_equal(without_clicks(samples, 8000), clean)
