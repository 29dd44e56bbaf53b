import av
import numpy as np
import pytest

from deltaspeech.errors import InputError
from deltaspeech.formats.audio import write_audio


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [
        ("a", "wav", "pcm_s16le"),
        ("a.WAV", "wav", "pcm_s16le"),
        ("a.flac", "flac", "flac"),
        ("a.mp3", "mp3", "mp3"),
        ("a.ogg", "ogg", "vorbis"),
        ("a.opus", "ogg", "opus"),
        ("a.aiff", "aiff", "pcm_s16be"),
        ("a.sph", "nistsphere", "pcm_s16le"),
    ],
)
@pytest.mark.parametrize("rate", [8000, 20000])
def test_extension_decides_the_format(tmp_path, name, container, codec, rate):
    write_audio(tmp_path / name, np.sin(np.arange(rate, dtype=np.float32) / 5) / 2, rate)
    with av.open(tmp_path / name) as file:
        assert file.format.name == container
        assert file.streams.audio[0].codec_context.codec.canonical_name == codec
        seconds = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
    assert seconds == pytest.approx(1, abs=0.05)


def test_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"not written as \.m4a; use one of \.wav"):
        write_audio(tmp_path / "a.m4a", np.zeros(8000, np.float32), 8000)
    assert not any(tmp_path.iterdir())
