import tracemalloc

import numpy as np
import pytest

from deltaspeech.frontend.segmenter import LONGEST_STRETCH, Segmenter

RATE = 8000


def syllables(seconds, rate=RATE):
    """A buzz that swells and fades four times a second, as speech without pauses does."""
    t = np.arange(round(seconds * rate)) / rate
    return (t * 120 % 1 - 0.5) * (0.03 + np.sin(4 * np.pi * t) ** 2) / 2


def find_stretches(blocks, rate):
    segmenter = Segmenter(rate)
    return [stretch for block in blocks for stretch in segmenter.push(block)] + segmenter.flush()


def recording(sounds, seconds, noise, rate=RATE):
    """`sounds` are (start, seconds, gain)."""
    samples = np.random.default_rng(0).normal(0, noise, round(seconds * rate))
    for start, length, gain in sounds:
        sound = gain * syllables(length, rate)
        samples[round(start * rate) :][: len(sound)] += sound
    return samples.astype(np.float32)


SOUNDS = [(0.0, 0.5, 1), (1.0, 1.0, 0.03), (2.5, 0.25, 1), (40.0, 0.5, 0.03), (41.0, 2.0, 0.3)]


@pytest.mark.parametrize("rate", [4000, 8000, 22050, 48000])
@pytest.mark.parametrize("noise", [0, 2e-4])
def test_each_sound_is_one_stretch_whatever_its_level(rate, noise):
    found = list(find_stretches([recording(SOUNDS, 45, noise, rate)], rate))
    assert len(found) == len(SOUNDS)
    for stretch, (start, length, _) in zip(found, SOUNDS):
        assert start - 0.3 <= stretch.start <= max(start - 0.1, 0)
        assert start + length + 0.15 < stretch.end < start + length + 0.35


@pytest.mark.parametrize("size", [37, 160, 4001, 100_000])
def test_the_stretches_are_the_recordings_own_samples_for_any_chunking(size):
    samples = recording([*SOUNDS[:3], (4.0, 23.0, 0.5)], 28, 1e-4)
    whole = list(find_stretches([samples], RATE))
    chunked = list(find_stretches(np.split(samples, range(size, len(samples), size)), RATE))
    assert [each[1:] for each in chunked] == [each[1:] for each in whole]
    for each in chunked:
        assert np.array_equal(
            each.samples, samples[round(each.start * RATE) : round(each.end * RATE)]
        )


def test_a_stretch_is_given_within_four_tenths_of_a_second():
    samples, segmenter = recording(SOUNDS, 45, 1e-4), Segmenter(RATE)
    given = [n / RATE for n in range(80, len(samples), 80) if segmenter.push(samples[n - 80 : n])]
    delays = np.subtract(given, [start + length for start, length, _ in SOUNDS])
    assert (delays < 0.4).all() and not segmenter.flush()


def test_a_pause_of_a_quarter_second_cuts_nothing():
    assert len(list(find_stretches([recording([(1, 0.5, 1), (1.75, 0.5, 1)], 4, 0)], RATE))) == 1


def test_clicks_neither_open_a_stretch_nor_keep_one_open():
    samples = recording([(0.5, 0.5, 0.05), (3.0, 0.5, 0.05)], 5, 1e-4)
    clean = [each.start for each in find_stretches([samples], RATE)]
    for start in 1.15, 2.0, 4.5:
        samples[round(start * RATE) :][:40] = 0.9 * (-1) ** np.arange(40)
    found = list(find_stretches([samples], RATE))
    assert [each.start for each in found] == clean and found[0].end < 1.35


def test_noise_that_sets_in_does_not_hide_the_pauses_after_it():
    samples = np.pad(recording([(1.5, 0.5, 1), (3.0, 0.5, 1)], 5, 3e-3), (2 * RATE, 0))
    ends = [each.end for each in find_stretches([samples], RATE)]
    np.testing.assert_allclose(ends, [4.25, 5.75], atol=0.06)


def test_unbroken_sound_is_cut_at_its_quietest_and_nothing_is_lost():
    samples = recording([(0, 50, 1)], 50, 0)
    samples[round(14.95 * RATE) : round(15.05 * RATE)] = 0
    found = list(find_stretches([samples], RATE))
    assert found[0].end == pytest.approx(15, abs=0.03)
    assert max(each.end - each.start for each in found) <= LONGEST_STRETCH
    assert np.array_equal(np.concatenate([each.samples for each in found]), samples)


@pytest.mark.parametrize("gain", [0, 1])
def test_memory_does_not_grow_with_silence_or_with_unbroken_sound(gain):
    block, segmenter, peaks = recording([(0, 5, gain)], 5, 1e-4), Segmenter(RATE), []
    segmenter.push(block)
    tracemalloc.start()
    for _ in range(120):
        segmenter.push(block)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[-1] < 1.5 * peaks[20]
