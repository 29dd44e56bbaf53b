"""Container timestamps, lost Ogg pages and truncation, on files with known sample positions."""

import re
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate

from deltaspeech.errors import InputError
from deltaspeech.frontend import audio
from deltaspeech.frontend.audio import audio_info, read_audio

RATE = 16000
TIMES = np.arange(8 * RATE) / RATE
SWEEP = (0.4 * np.sin(2 * np.pi * (200 + 150 * TIMES) * TIMES)).astype(np.float32)
PACKET_SAMPLES = 320


def write_media(path, codec, get_delay=lambda time: 0, video_seconds=0, **options):
    """Encode SWEEP, adding `get_delay(time)` seconds to the timestamp of the packet at `time`."""
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "TITLE"
        # AAC noise substitution is random, and WMA has no default bit rate.
        codec_options = {"aac": {"aac_pns": "0"}, "wmav2": {"b": "32000"}}.get(codec, {})
        stream = container.add_stream(codec, RATE, codec_options, layout="mono")
        if video_seconds:
            video = container.add_stream("mpeg4", rate=5, width=32, height=32)
            for index in range(5 * video_seconds):
                image = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                image.pts = index
                container.mux(video.encode(image))
            container.mux(video.encode(None))
        packets = []
        for start in range(0, len(SWEEP), PACKET_SAMPLES):
            samples = SWEEP[None, start : start + PACKET_SAMPLES]
            frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
            frame.sample_rate = RATE
            frame.time_base = Fraction(1, RATE)
            frame.pts = start
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            delay = round(get_delay(packet.pts / RATE) * RATE)
            packet.pts += delay
            packet.dts += delay
            container.mux(packet)
    return path


def measure_delay(samples, time):
    """Return the seconds by which the part of SWEEP at `time` is late in `samples`."""
    excerpt = SWEEP[round(time * RATE) :][: RATE // 4]
    return correlate(samples, excerpt, "valid").argmax() / RATE - time


def read_consistently(path):
    """Return the whole recording, after comparing its duration and segments with it."""
    whole, rate = read_audio(path)
    assert audio_info(path).seconds == len(whole) / rate
    for start in range(0, len(whole) - rate, rate * 7 // 8):
        segment = read_audio(path, start / rate, start / rate + 1)[0]
        assert_allclose(segment, whole[start : start + rate], atol=0.01)
    assert_allclose(read_audio(path, 6)[0], whole[6 * rate :], atol=0.01)
    return whole


def split_ogg_pages(path):
    return re.split(b"(?=OggS\0)", path.read_bytes())[1:]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.webm", "libopus"), ("a.opus", "libopus"), ("a.m4a", "aac"), ("a.ts", "mp2")],
)
def test_gap_is_read_as_silence(tmp_path, caplog, name, codec):
    samples = read_consistently(write_media(tmp_path / name, codec, lambda time: 3 * (time > 3.5)))
    assert measure_delay(samples, 1) == pytest.approx(0, abs=0.035)
    assert measure_delay(samples, 6) - measure_delay(samples, 1) == pytest.approx(3, abs=0.002)
    assert not samples[round(4.2 * RATE) : 6 * RATE].any()
    assert not caplog.text


@pytest.mark.parametrize("block_size", [1000, 1 << 20])
def test_gaps_give_exact_samples(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", block_size)
    path = write_media(
        tmp_path / "a.mka", "pcm_f32le", lambda time: 2 * (time >= 2) + 0.1 * (time >= 5)
    )
    parts = np.split(SWEEP, [2 * RATE, 5 * RATE])
    expected = np.r_[parts[0], np.zeros(2 * RATE), parts[1], np.zeros(RATE // 10), parts[2]]
    assert_array_equal(read_consistently(path), expected)


def test_overlap_is_dropped_and_reported(tmp_path, caplog):
    path = write_media(tmp_path / "a.mka", "pcm_f32le", lambda time: -np.clip(time - 3, 0, 0.48))
    samples = read_consistently(path)
    assert measure_delay(samples, 2) == 0
    assert measure_delay(samples, 6) == pytest.approx(-0.48, abs=0.001)
    assert "0.48 s of audio were dropped" in caplog.text


def test_short_gaps_do_not_accumulate(tmp_path):
    path = write_media(tmp_path / "a.mka", "pcm_f32le", lambda time: 0.02 * (time // 0.5))
    assert measure_delay(read_audio(path)[0], 7) == pytest.approx(0.28, abs=0.03)


@pytest.mark.parametrize("clock_period", [0.001, 0.064, 0.25])
def test_coarse_timestamps_change_no_sample(tmp_path, caplog, clock_period):
    path = write_media(tmp_path / "a.mka", "pcm_f32le", lambda time: -time % clock_period)
    assert_array_equal(read_audio(path)[0], SWEEP)
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mov", "aac"), ("a.mkv", "flac"), ("a.ts", "aac"), ("a.mp4", "libopus")]
)
def test_late_track_is_timed_from_the_start_of_the_video(tmp_path, caplog, name, codec):
    samples = read_consistently(write_media(tmp_path / name, codec, lambda time: 2, 11))
    assert measure_delay(samples, 4) == pytest.approx(2, abs=0.01)
    assert not caplog.text


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "mp2"), ("a.mka", "flac"), ("a.oga", "flac")])
def test_clock_offset_of_the_whole_file_adds_no_silence(tmp_path, name, codec):
    samples = read_consistently(write_media(tmp_path / name, codec, lambda time: 900))
    assert len(samples) / RATE == pytest.approx(8, abs=0.1)


def test_concatenated_transport_streams_are_both_read(tmp_path):
    path = write_media(tmp_path / "a.ts", "mp2")
    sample_count = len(read_audio(path)[0])
    path.write_bytes(2 * path.read_bytes())
    assert len(read_consistently(path)) == 2 * sample_count


def test_jump_of_hours_is_reported_and_not_filled(tmp_path, caplog):
    path = write_media(tmp_path / "a.mka", "pcm_f32le", lambda time: 200_000 * (time >= 4))
    assert_array_equal(read_consistently(path), SWEEP)
    assert "jump by 200000 s at 4.00 s" in caplog.text


def test_total_silence_is_bounded(tmp_path, caplog):
    path = write_media(tmp_path / "a.mka", "pcm_f32le", lambda time: 3000 * (time // 1))
    assert audio_info(path).seconds == 3008
    assert "jump by 3000 s" in caplog.text


@pytest.mark.parametrize("codec", ["libopus", "flac", "vorbis"])
@pytest.mark.parametrize("damage", ["flip", "remove", "flip first"])
def test_lost_ogg_page_is_reported_and_moves_no_audio(tmp_path, caplog, codec, damage):
    path = tmp_path / "a.ogg"
    if codec == "vorbis":
        noise = np.random.default_rng(0).normal(0, 0.05, len(SWEEP))  # It fills more pages.
        soundfile.write(path, SWEEP + noise, RATE, compression_level=0)
    else:
        write_media(path, codec)
    pages = split_ogg_pages(path)
    # Two header pages come first.
    index = 2 if damage == "flip first" else 3
    start, stop, next_stop = (struct.unpack_from("<q", p, 6)[0] for p in pages[index - 1 :][:3])
    granule_rate = 48000 if codec == "libopus" else RATE
    pages[index] = b"" if damage == "remove" else pages[index][:-9] + b"corrupted"
    path.write_bytes(b"".join(pages))
    samples = read_audio(path)[0]
    assert "lost Ogg pages (1)" in caplog.text
    assert not samples[(start + stop) // 2 * RATE // granule_rate]
    for time in (stop + next_stop) / 2 / granule_rate, 7.5:
        assert measure_delay(samples, time) == pytest.approx(0, abs=0.002)


def test_missing_last_ogg_page_is_reported(tmp_path, caplog):
    path = write_media(tmp_path / "a.opus", "libopus")
    path.write_bytes(path.read_bytes()[:-5])
    read_audio(path)
    assert "cut short" in caplog.text


def test_vorbis_segments_in_the_last_page_match_the_whole(tmp_path):
    soundfile.write(tmp_path / "a.ogg", SWEEP, RATE)
    whole = read_consistently(tmp_path / "a.ogg")
    assert_array_equal(read_audio(tmp_path / "a.ogg", 7.875)[0], whole[-RATE // 8 :])


def test_undecodable_packets_are_reported_and_move_no_audio(tmp_path, caplog):
    path = write_media(tmp_path / "a.m4a", "aac")
    data = path.read_bytes()
    third = len(data) // 3
    path.write_bytes(data[:third] + bytes(third // 2) + data[third + third // 2 :])
    assert measure_delay(read_audio(path)[0], 7) == pytest.approx(0, abs=0.002)
    assert "fail to decode" in caplog.text


@pytest.mark.parametrize(
    ("name", "codec", "video_seconds", "options"),
    [
        ("a.mkv", "flac", 9, {}),
        ("a.avi", "pcm_s16le", 9, {}),
        ("a.mov", "pcm_s16le", 9, {"movflags": "faststart"}),
        ("a.mp4", "aac", 0, {"movflags": "empty_moov", "frag_duration": "1000000"}),
        ("a.flv", "aac", 0, {}),
        ("a.wma", "wmav2", 0, {}),
        ("a.wav", "libmp3lame", 0, {}),
        ("a.caf", "pcm_s16le", 0, {}),
        ("a.w64", "pcm_s16le", 0, {}),
    ],
)
def test_truncated_container_is_refused(tmp_path, caplog, name, codec, video_seconds, options):
    path = write_media(tmp_path / name, codec, video_seconds=video_seconds, **options)
    data = path.read_bytes().replace(b"TITLE", b"caf\xe9\xff")  # Tags need not be UTF-8.
    path.write_bytes(data)
    assert audio_info(path).seconds == pytest.approx(8, abs=0.15)
    assert not caplog.text
    path.write_bytes(data[: len(data) * 98 // 100])
    with pytest.raises(InputError, match=rf"{name}: cut short"):
        read_audio(path)


def test_preallocated_video_download_is_reported(tmp_path, caplog):
    path = write_media(tmp_path / "a.mkv", "flac", video_seconds=9)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    read_audio(path)
    assert "cut short" in caplog.text


@pytest.mark.parametrize("zeroed_span", [(0.5, 1), (0.3, 0.7)])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "pcm_s16le", {}),
        ("a.avi", "libmp3lame", {}),
        ("a.flv", "aac", {}),
        ("a.wma", "wmav2", {}),
        ("a.aac", "aac", {}),
        ("a.webm", "libopus", {"live": "1", "cluster_time_limit": "500"}),
        ("a.mp4", "aac", {"movflags": "empty_moov", "frag_duration": "64000"}),
    ],
)
def test_zeroed_bytes_are_reported(tmp_path, caplog, name, codec, options, zeroed_span):
    path = write_media(tmp_path / name, codec, **options)
    read_audio(path)
    assert not caplog.text
    data = path.read_bytes()
    start, stop = (round(fraction * len(data)) for fraction in zeroed_span)
    path.write_bytes(data[:start].ljust(stop, b"\0") + data[stop:])
    try:
        read_audio(path)
    except InputError as error:
        message = str(error)
    else:
        message = caplog.text
    assert re.search("cut short|is damaged", message)


def test_adts_damage_is_reported_but_tags_between_files_are_not(tmp_path, caplog):
    path = write_media(tmp_path / "a.aac", "aac", write_id3v2="1")
    data = path.read_bytes()
    path.write_bytes(2 * data)
    assert audio_info(path).seconds == pytest.approx(16, abs=0.2)
    assert not caplog.text
    path.write_bytes(data[:9000] + bytes(9000) + data[18000:])
    read_audio(path)
    assert "later times are too early" in caplog.text


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "AIFF", "CAF"])
def test_truncation_is_found_after_long_tags(tmp_path, container):
    path = tmp_path / "a"
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16", format=container) as file:
        file.title = file.artist = file.comment = file.copyright = "x" * 999
        file.write(SWEEP)
    assert len(read_audio(path)[0]) == len(SWEEP)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        audio_info(path)


@pytest.mark.parametrize("size", [0x7FFF_F000, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 3 * 10**9])
def test_only_placeholder_sizes_are_open_ended(tmp_path, size):
    path = tmp_path / "a.wav"
    soundfile.write(path, SWEEP, RATE)
    data = path.read_bytes()
    path.write_bytes(data[:40] + struct.pack("<I", size) + data[44:])
    if size == 3 * 10**9:
        with pytest.raises(InputError, match="cut short"):
            audio_info(path)
    else:
        assert audio_info(path).seconds == 8
