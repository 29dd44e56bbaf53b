import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import deltaspeech as ds
from deltaspeech.errors import InputError
from deltaspeech.frontend import audio
from deltaspeech.frontend.audio import AudioInfo, as_samples, audio_info, read_audio, resample

PCM = np.random.default_rng(0).integers(-20000, 20000, 8000, dtype=np.int16)
SAMPLES = PCM / np.float32(32768)


def saved(path, samples=SAMPLES, rate=8000, **options):
    soundfile.write(path, samples, rate, **options)
    return path


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        ("WAV", "PCM_16"),
        ("WAV", "PCM_24"),
        ("WAV", "FLOAT"),
        ("FLAC", "PCM_16"),
        ("NIST", "PCM_16"),
    ],
)
def test_every_lossless_format_gives_the_same_samples(tmp_path, container, subtype):
    samples, rate = read_audio(saved(tmp_path / "я b.WAV", format=container, subtype=subtype))
    assert (samples.dtype, rate) == (np.float32, 8000)
    assert_array_equal(samples, SAMPLES)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_lossy_files_are_read_whole(tmp_path, name):
    tone = 0.5 * np.sin(np.arange(8000) / 5)
    assert_allclose(
        read_audio(saved(tmp_path / name, tone))[0][500:-500], tone[500:-500], atol=0.05
    )


def test_a_real_sphere_file_is_read(shared):
    samples, rate = read_audio(shared / "reference/sphere/chan3.sph")
    assert (len(samples), rate) == (230108, 11025)


def test_channels_are_averaged_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 998)
    path = saved(tmp_path / "a.wav", np.column_stack([PCM, 0 * PCM]))
    assert audio_info(path) == AudioInfo(8000, 2, 1.0, "WAV PCM_16")
    assert_array_equal(read_audio(path)[0], SAMPLES / 2)


def test_a_stretch_is_cut_by_seconds(tmp_path):
    path = saved(tmp_path / "a.flac")
    assert_array_equal(read_audio(path, 0.25, 0.5)[0], SAMPLES[2000:4000])
    assert_array_equal(read_audio(path, 0.5, 1.01)[0], SAMPLES[4000:])


@pytest.mark.parametrize("stretch", [(-1, 0.5), (0.5, 0.5), (1, None), (0, 2), (0, np.nan)])
def test_a_stretch_outside_the_file_is_refused(tmp_path, stretch):
    with pytest.raises(InputError, match="not a stretch of its 1 s"):
        read_audio(saved(tmp_path / "a.wav"), *stretch)


@pytest.mark.parametrize("container", ["WAV", "FLAC", "AIFF", "AU", "NIST", "W64", "RF64"])
def test_a_truncated_file_is_never_read_silently(tmp_path, container):
    path = saved(tmp_path / "cut", np.tile(SAMPLES, 10), format=container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut: (cut short|damaged)"):
        read_audio(path)


@pytest.mark.parametrize("name", ["cut.ogg", "cut.mp3"])
def test_a_truncated_stream_is_read_with_a_warning(tmp_path, caplog, name):
    path = saved(tmp_path / name, np.tile(SAMPLES, 10))
    assert len(read_audio(path)[0]) == 80000 and not caplog.text
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert len(read_audio(path)[0]) < 50000 and f"{name}: may be cut short" in caplog.text


def test_a_piped_wav_is_read_whole_or_explained(tmp_path):
    path = saved(tmp_path / "a.wav")
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + b"\xff\xff\xff\xff" + whole[44:])
    assert_array_equal(read_audio(path)[0], SAMPLES)
    path.write_bytes(whole[:40] + bytes(4) + whole[44:])
    with pytest.raises(InputError, match="written to a pipe"):
        read_audio(path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "folder"),
        (lambda path: path.write_bytes(b"\0\0\0 ftypM4A " + bytes(999)), "ffmpeg"),
        (lambda path: saved(path, [0, np.nan], subtype="FLOAT"), "sample 1 is nan"),
        (lambda path: saved(path, PCM * 1.0, subtype="FLOAT"), "32768"),
        (lambda path: saved(path, rate=1), "sample rate"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.nist"])
def test_a_damaged_header_gives_samples_or_our_error(tmp_path, name):
    rng, path = np.random.default_rng(0), saved(tmp_path / name)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(150):
        damaged = whole.copy()
        damaged[rng.integers(0, 100, 2)] = rng.integers(0, 256, 2)
        path.write_bytes(damaged.tobytes())
        try:
            assert np.isfinite(read_audio(path)[0]).all()
        except InputError as error:
            assert name in str(error)


def test_every_kind_of_array_gives_the_same_samples():
    wide, stereo = PCM.astype(np.int32) << 16, np.column_stack([PCM, PCM])
    for array in PCM, PCM.astype(">i2"), wide, stereo, SAMPLES[None], SAMPLES.tolist():
        assert as_samples(array).dtype == np.float32
        assert_array_equal(as_samples(array), SAMPLES)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (PCM * 1.0, "16-bit scale"),
        (PCM.astype(np.int32), "16-bit scale"),
        (PCM.astype(np.int64), "int64"),
        (np.stack([SAMPLES, SAMPLES]), "time comes first"),
        ([0.0, np.inf], "sample 1 is inf"),
        ([], "expected"),
        (None, "expected"),
    ],
)
def test_an_array_that_is_not_audio_is_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        as_samples(array)


def test_resampling_keeps_the_band_and_removes_what_would_alias():
    def tone(hz, rate):
        return np.sin(2 * np.pi * hz * np.arange(rate) / rate).astype(np.float32) / 2

    result = resample(tone(440, 44100) + tone(6000, 44100), 44100, 8000)
    assert_allclose(result[200:-200], tone(440, 8000)[200:-200], atol=1e-3)


def test_a_header_past_the_limit_of_length_is_refused(tmp_path):
    data = bytearray(saved(tmp_path / "a.flac", PCM).read_bytes())
    data[22:26] = b"\xff" * 4  # The low bytes of the number of samples: 149 hours.
    (tmp_path / "a.flac").write_bytes(data)
    with pytest.raises(InputError, match="limit of 100 hours"):
        read_audio(tmp_path / "a.flac")


@pytest.mark.parametrize(
    "gains", [(1, -1), (-1, 1), (1, -0.7), (1, 1, -1, -1), (0, 1, -1), (1, -1, 1)]
)
def test_channels_of_opposite_polarity_add_up(tmp_path, gains):
    channels = np.outer(SAMPLES, gains).astype(np.float32) + np.float32(0.01)
    stream = ds.FeatureStream(8000)
    parts = [stream.push(part) for part in np.array_split(channels, 5)] + [stream.finish()]
    expected = ds.features(SAMPLES * np.abs(gains).mean(), 8000)
    assert_allclose(np.vstack(parts), expected, atol=0.01)
    assert_allclose(ds.features(channels, 8000), expected, atol=0.01)
    path = saved(tmp_path / "a.wav", channels, subtype="FLOAT")
    assert_allclose(ds.features(path), expected, atol=0.01)


def test_unrelated_channels_are_plainly_averaged():
    other = SAMPLES[::-1] - SAMPLES / 4
    assert_array_equal(as_samples(np.column_stack([SAMPLES, other])), (SAMPLES + other) / 2)


def test_masked_samples_are_refused():
    masked = np.ma.masked_greater(SAMPLES, 0.5)
    for use in as_samples, ds.FeatureStream(8000).push, lambda array: as_samples([array]):
        with pytest.raises(InputError, match="masked"):
            use(masked)
    assert_array_equal(as_samples(np.ma.masked_greater(SAMPLES, 2)), SAMPLES)


def test_a_stretch_is_cut_from_a_codec_that_cannot_seek(tmp_path):
    path = saved(tmp_path / "a.wav", subtype="GSM610")
    assert_array_equal(read_audio(path, 0.25, 0.5)[0], read_audio(path)[0][2000:4000])
