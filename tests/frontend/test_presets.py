import re

import librosa
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import deltaspeech as ds
from deltaspeech.frontend.audio import read_audio
from deltaspeech.frontend.deltas import preset_windows

SPEECH = read_audio(ds.fetch("demo") / "test/f2_04.flac")[0]


@pytest.mark.parametrize("name", [*(f"hcopy{n}" for n in (1, 2, 3, 4, 6)), "fbank1", "fbank2"])
def test_the_htk_preset_equals_hcopy(shared, name):
    folder = shared / "reference/htk"
    config = dict(re.findall(r"^(\w+)\s*=\s*(\S+)", (folder / f"{name}.conf").read_text(), re.M))
    kind = config["TARGETKIND"]
    settings = ds.MelSettings.preset(
        "htk",
        kind=kind.split("_")[0].lower(),
        energy={"E": "raw", "0": "c0"}.get(kind[-1], "none"),
        n_filters=int(config["NUMCHANS"]),
        low_hz=float(config["LOFREQ"]),
        high_hz=float(config["HIFREQ"]),
        preemphasis=float(config["PREEMCOEF"]),
        spectrum="power",
    )
    extract, stem = (ds.mfcc, "fbank") if kind == "FBANK" else (ds.features, "fea")
    stored = np.fromfile(folder / f"test.wav.{stem}_htk.{name[-1]}", ">f4", offset=12)
    result = extract(folder / "test.wav", preset=settings)
    assert_allclose(result, stored.reshape(142, -1), atol=1e-3, rtol=0)


def test_htks_default_sums_magnitudes():
    """The HTK Book's equations, one frame at a time."""
    expected, mel = [], lambda hertz: 1127 * np.log1p(hertz / 700)
    corners, bins = np.linspace(0, mel(4000), 28), mel(np.arange(1, 128) * 8000 / 256)
    for start in range(0, len(SPEECH) - 199, 80):
        x = SPEECH[start : start + 200].astype(float) * 32768
        spectrum = abs(np.fft.rfft((x - 0.97 * np.r_[x[0], x[:-1]]) * np.hamming(200), 256))[1:128]
        bands = [np.interp(bins, corners[j : j + 3], [0, 1, 0]) @ spectrum for j in range(26)]
        orders = np.r_[1:13, 0]
        cosines = np.cos(np.pi / 26 * np.outer(orders, np.arange(26) + 0.5)) * np.sqrt(2 / 26)
        expected.append(
            cosines @ np.log(np.maximum(bands, 1)) * (1 + 11 * np.sin(np.pi * orders / 22))
        )
    assert_allclose(ds.mfcc(SPEECH, 8000, "htk"), expected, atol=2e-3, rtol=0)


def kaldi_result(name, wav):
    statics = ds.mfcc(wav)
    return {
        "mfcc": statics,
        "mfcc_noenergy": ds.mfcc(wav, preset=ds.MelSettings(energy="c0")),
        "mfcc_deltas": ds.features(wav),
        "mfcc_cmn": statics - statics.mean(0),
        "mfcc_cmvn": ds.cmvn(statics),
        "fbank": ds.fbank(wav),
    }[name]


def test_the_kaldi_preset_equals_every_archive_of_kaldis(shared):
    folder = shared / "reference/kaldi"
    archives = [path for path in folder.glob("*.ark") if "stats" not in path.name]
    assert len(archives) == 25
    for path in archives:
        for key, expected in ds.read_feature_archive(path).items():
            result = kaldi_result(path.name.split(".")[0], folder / f"{key}.wav")
            # Compression keeps a value to one of 255 steps, or 63 in a column's outer quarters.
            step = np.ptp(expected) / 120 if ".cm" in path.name else 0
            assert_allclose(result, expected, atol=1e-3 + step, rtol=0, err_msg=path.name)
    for path in folder.glob("*.htk"):
        assert_allclose(
            ds.mfcc(path.with_suffix(".wav")), ds.read_features(path), atol=1e-3, rtol=0
        )


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"n_mfcc": 13}),
        (
            {
                "window_samples": 401,
                "hop_samples": 160,
                "n_filters": 20,
                "n_cepstra": 20,
                "lifter": 22,
                "low_hz": 100,
                "high_hz": 3800,
            },
            {
                "n_fft": 512,
                "win_length": 401,
                "hop_length": 160,
                "n_mels": 20,
                "lifter": 22,
                "fmin": 100,
                "fmax": 3800,
            },
        ),
    ],
)
def test_the_librosa_preset_equals_librosa(rate, ours, theirs):
    samples = np.pad(SPEECH, (5000, 0))
    statics = librosa.feature.mfcc(y=samples, sr=rate, **theirs)
    expected = np.vstack([statics, *(librosa.feature.delta(statics, order=n) for n in (1, 2))]).T
    result = ds.features(samples, rate, ds.MelSettings.preset("librosa", **ours))
    assert_allclose(result, expected, atol=2e-3, rtol=0)


def test_librosas_filter_bank_is_its_mel_spectrogram_in_decibels():
    expected = librosa.power_to_db(librosa.feature.melspectrogram(y=SPEECH, sr=8000)).T
    assert_allclose(ds.fbank(SPEECH, 8000, "librosa"), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("style", ["kaldi", "htk", "librosa"])
def test_reversing_time_negates_deltas_and_keeps_delta_deltas(style):
    statics, windows = np.random.default_rng(0).normal(size=(30, 1)), preset_windows(style)
    assert_allclose(
        windows.apply(statics[::-1])[::-1], windows.apply(statics) * [1, -1, 1], atol=1e-12
    )


def test_milliseconds_replace_a_presets_samples():
    assert ds.MelSettings.preset("librosa", hop_ms=10).frame_samples(16000) == (2048, 160)


@pytest.mark.parametrize("preset", ["kaldi", "htk", ds.MelSettings(window_ms=20, hop_ms=45)])
@pytest.mark.parametrize(
    "windows", [None, ds.Windows([[1]]), ds.Windows.backward(2), preset_windows("librosa")]
)
def test_a_stream_equals_the_batch_for_any_chunking(preset, windows):
    rng, stream = np.random.default_rng(0), ds.FeatureStream(8000, preset, windows)
    for length, n_cuts in (
        (200, 3),
        (500, 600),
        (920, 5),
        (3000, 3000),
        (len(SPEECH), 0),
        (9000, 25),
    ):
        samples = SPEECH[-length:]
        chunks = np.split(samples, np.sort(rng.integers(0, length, n_cuts)))
        result = np.vstack([*map(stream.push, chunks), stream.finish()])
        assert_array_equal(result, ds.features(samples, 8000, preset, windows))


def test_a_stream_takes_single_stereo_samples_and_holds_back_only_its_lookahead():
    stereo, stream = np.column_stack([SPEECH, SPEECH / 2])[:2000], ds.FeatureStream(8000)
    early = np.vstack([stream.push(stereo[n : n + 1]) for n in range(len(stereo))])
    assert_array_equal(early, ds.features(stereo, 8000)[:-4])


def test_a_stream_refuses_what_it_cannot_match():
    with pytest.raises(ds.InputError, match="cannot stream"):
        ds.FeatureStream(8000, "librosa")
    with pytest.raises(ds.InputError, match="less than one"):
        ds.FeatureStream(8000).finish()


def test_a_range_floors_the_bands_under_each_frames_strongest():
    plain = ds.fbank(SPEECH, 8000)
    floored = ds.mfcc(SPEECH, 8000, ds.MelSettings.preset("kaldi", kind="fbank", range_db=30))
    assert_allclose(floored, np.maximum(plain, plain.max(1)[:, None] - np.log(1000)), atol=1e-5)
