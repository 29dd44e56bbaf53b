import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import audio_info, read_audio

RATE = 16000
TIMES = np.arange(6 * RATE) / RATE
SWEEP = (0.4 * np.sin(2 * np.pi * (200 + 40 * TIMES) * TIMES)).astype(np.float32)
KINDS = [
    ("a.mp3", "libmp3lame", {}),
    ("bare.mp3", "libmp3lame", {"write_xing": "0", "id3v2_version": "0"}),
    ("mp3.wav", "libmp3lame", {}),
    ("a.m4a", "aac", {}),
    ("alac.m4a", "alac", {}),
    ("a.aac", "aac", {}),
    ("a.webm", "libopus", {}),
    ("live.webm", "libopus", {"live": "1"}),
    ("a.opus", "libopus", {}),
]


def encoded(path, codec, options=None, samples=SWEEP, rate=RATE):
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path), "w", options=options) as out:
        stream = out.add_stream(codec, rate=rate, layout="mono")
        out.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
def test_a_file_of_any_name_is_read_whole_and_in_stretches(tmp_path, capfd, name, codec, options):
    path = encoded(tmp_path / name, codec, options)
    whole, rate = read_audio(path)
    assert rate == RATE and len(SWEEP) - 20 <= len(whole) < len(SWEEP) + 0.2 * RATE
    assert whole.std() == pytest.approx(SWEEP.std(), rel=0.1)
    assert audio_info(path).seconds == len(whole) / RATE
    for start, end in (0, 1), (0.5, 2), (4.25, 5):
        expected = whole[int(start * RATE) : end * RATE]
        assert_allclose(read_audio(path, start, end)[0], expected, atol=0.01)
    assert_allclose(read_audio(path, 5.5)[0], whole[88000:], atol=0.01)
    for other in "other.mp3", "other.wav":
        path = path.rename(tmp_path / other)
        assert_array_equal(read_audio(path)[0], whole)
    assert capfd.readouterr() == ("", "")


def test_vorbis_is_read_whole_also_when_chained(tmp_path):
    soundfile.write(tmp_path / "a.ogg", SWEEP, RATE)
    expected = soundfile.read(tmp_path / "a.ogg")[0]
    assert_allclose(read_audio(tmp_path / "a.ogg")[0], expected, atol=1e-4)
    soundfile.write(tmp_path / "b.ogg", SWEEP, RATE)
    (tmp_path / "c.ogg").write_bytes(b"".join(p.read_bytes() for p in tmp_path.glob("*.ogg")))
    assert audio_info(tmp_path / "c.ogg").seconds == pytest.approx(12, abs=0.1)


def test_a_variable_rate_mp3_that_lost_its_start_is_read_to_its_end(tmp_path, caplog):
    noise = np.random.default_rng(0).normal(0, 0.2, RATE)
    soundfile.write(tmp_path / "a.mp3", np.r_[noise, SWEEP], RATE, bitrate_mode="VARIABLE")
    (tmp_path / "b.mp3").write_bytes((tmp_path / "a.mp3").read_bytes()[1001:])
    assert 6.5 < audio_info(tmp_path / "b.mp3").seconds < 7.2 and not caplog.text


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.opus", "libopus")])
@pytest.mark.parametrize("rate", [RATE, 48000])
def test_files_joined_end_to_end_are_both_read(tmp_path, name, codec, rate):
    path = tmp_path / name
    first = encoded(path, codec).read_bytes()
    path.write_bytes(first + encoded(path, codec, rate=rate).read_bytes())
    assert audio_info(path).seconds == pytest.approx(6 + 6 * RATE / rate, abs=0.3)
    assert len(read_audio(path)[0]) == round(audio_info(path).seconds * RATE)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.m4a", "aac", {}), ("a.m4a", "aac", {"movflags": "faststart"}), ("a.webm", "libopus", {})],
)
def test_a_truncated_container_is_refused(tmp_path, name, codec, options):
    path = encoded(tmp_path / name, codec, options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for use in read_audio, audio_info:
        with pytest.raises(InputError, match=rf"{name}: (cut short|damaged)"):
            use(path)


def shortened(pcm, block=256):
    """A SPHERE file in version 1 of Shorten, with every block coded by its first differences."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + (format(value % 2**bits, f"0{bits}b") if bits else "")

    fields = 5, 1, block, 0, 0, 0  # 16-bit little-endian, mono; no LPC, means or skipped bytes
    code = "".join(rice(v.bit_length(), 2) + rice(v, v.bit_length()) for v in fields)
    for row in np.diff(pcm.astype(int), prepend=0).reshape(-1, block).tolist():
        code += rice(1, 2) + rice(10, 3)
        code += "".join(rice(2 * v if v >= 0 else -2 * v - 1, 11) for v in row)
    code += rice(4, 2)
    code += "0" * (-len(code) % 32)
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(pcm)}\nsample_rate -i {RATE}\nchannel_count -i 1\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    return header.ljust(1024).encode() + b"ajkg\1" + int(code, 2).to_bytes(len(code) // 8, "big")


def test_shortened_sphere_gives_its_samples_exactly(tmp_path):
    pcm, path = (SWEEP * 32768).astype(np.int16), tmp_path / "a.wv1"
    path.write_bytes(shortened(pcm))
    assert_array_equal(read_audio(path)[0], pcm / 32768)
    assert_array_equal(read_audio(path, 4, 5)[0], pcm[64000:80000] / 32768)
    path.write_bytes(path.read_bytes()[:50000])
    with pytest.raises(InputError, match=r"cut short|damaged"):
        read_audio(path)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile a.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\na.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    encoded(tmp_path / "a.mp3", "libmp3lame")
    (tmp_path / "list.m4a").write_text(text)
    with pytest.raises(InputError, match="not audio"):
        read_audio("list.m4a")


def test_reading_wav_does_not_import_pyav(tmp_path):
    soundfile.write(tmp_path / "a.wav", SWEEP, RATE)
    program = (
        "import sys; from deltaspeech.frontend.audio import read_audio;"
        "read_audio(sys.argv[1]); sys.exit('av' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.wav"], check=True)


@pytest.mark.parametrize("rate", [RATE, 44100])
@pytest.mark.parametrize("options", [{}, {"write_xing": "0"}])
def test_a_zeroed_stretch_inside_an_mp3_is_refused(tmp_path, options, rate):
    path = encoded(tmp_path / "a.mp3", "libmp3lame", options, rate=rate)
    data = path.read_bytes()
    half = len(data) // 2
    path.write_bytes(data[:half] + bytes(half // 2) + data[half + half // 2 :])
    for use in read_audio, audio_info:
        with pytest.raises(InputError, match=r"a\.mp3: damaged.* s of it are unreadable"):
            use(path)


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("options", [{}, {"write_xing": "0"}])
def test_zeros_after_an_mp3_change_nothing(tmp_path, caplog, options, rate):
    path = encoded(tmp_path / "a.mp3", "libmp3lame", options, rate=rate)
    whole = read_audio(path)[0]
    path.write_bytes(path.read_bytes() + bytes(65536))
    padded = read_audio(path)[0]
    assert_array_equal(padded[: len(whole)], whole)
    assert len(padded) <= len(whole) + 1152 and not caplog.text


@pytest.mark.parametrize("zeros", [0, 0.5, 3])
def test_half_an_mp3_is_reported_as_cut_short_also_if_zeros_follow(tmp_path, caplog, zeros):
    data = (path := encoded(tmp_path / "a.mp3", "libmp3lame")).read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(round(zeros * len(data))))
    assert audio_info(path).seconds == pytest.approx(3, abs=0.1) and "cut short" in caplog.text


@pytest.mark.parametrize(("layout", "count"), [("stereo", 2), ("5.1", 6), ("7.1", 8)])
def test_each_channel_of_a_compressed_file_keeps_its_own_sound(tmp_path, layout, count):
    gains = np.linspace(1, 0.3, count, dtype=np.float32)
    frame = av.AudioFrame.from_ndarray(np.outer(SWEEP, gains).reshape(1, -1), "flt", layout)
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(str(path := tmp_path / "a.mka"), "w") as out:
        stream = out.add_stream("pcm_f32le", rate=RATE, layout=layout)
        out.mux(stream.encode(frame) + stream.encode(None))
    for channel, gain in enumerate(gains):
        assert_array_equal(read_audio(path, 2, 4, channel)[0], gain * SWEEP[2 * RATE : 4 * RATE])


def test_a_short_gap_inside_an_mp3_is_reported_with_its_length(tmp_path, caplog):
    path = encoded(tmp_path / "a.mp3", "libmp3lame", {"write_xing": "0"})
    data, whole = path.read_bytes(), read_audio(path)[0]
    half = len(data) // 2
    path.write_bytes(data[:half] + bytes(300) + data[half + 300 :])
    lost = (len(whole) - len(read_audio(path)[0])) / RATE
    assert lost > 0.05 and f"later times are about {lost:.2f} s too early" in caplog.text
