import numpy as np
import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.given_features import read_features_of
from deltaspeech.errors import InputError
from deltaspeech.formats.features import read_features
from deltaspeech.frontend.audio import read_audio

WHOLE = (0, None, None)


@pytest.mark.parametrize(
    ("command", "stretch"),
    [
        ("flac -c -d -s 'a b.wav' |", WHOLE),
        ('/usr/bin/flac -cds --totally-silent "a b.wav"|', WHOLE),
        ("cat a\\ b.wav |", WHOLE),
        ("sox 'a b.wav' -t wav - |", WHOLE),
        ("sox -t wav 'a b.wav' -r 8k -b 16 -e signed-integer -t wav - remix 2 |", (0, None, 1)),
        ("ffmpeg -v 8 -i 'a b.wav' -f wav -ar 8000 -acodec pcm_s16le - |", WHOLE),
        ("../tools/sph2pipe -f wav -p -c 1 'a b.wav' |", (0, None, 0)),
        ("sph2pipe -f wav -c 2 -t 0.5:1.5 'a b.wav' |", (0.5, 1.5, 1)),
        ("sph2pipe -t :1.5 'a b.wav' |", (0, 1.5, None)),
    ],
)
def test_a_command_that_only_decodes_names_its_file(lay, command, stretch):
    folder = lay({"a b.wav": 2, "wav.scp": f"a {command}"})
    assert [(e.path, e.stretch) for e in Corpus.load(folder)] == [(folder / "a b.wav", stretch)]


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 0.9 |",
        "sox -v 0.5 a.wav -t wav - |",
        "sox a.wav -r 4000 -t wav - |",
        "sox a.wav -b 8 -t wav - |",
        "sox a.wav a.wav -t wav - |",
        "sox -t raw a.wav -t wav - |",
        "flac -cd --skip=100 a.wav |",
        "flac -cd a.wav | sox - -t wav - reverse |",
        "flac -cd $DATA/a.wav |",
        "ffmpeg -i a.wav -af volume=2 -f wav - |",
        "sph2pipe -c 3 a.wav |",
        "wav-reverberate a.wav - |",
        "cat 'a.wav |",
        "|",
    ],
)
def test_any_other_command_is_refused(lay, command):
    with pytest.raises(InputError, match=r"line 1: .*never run"):
        Corpus.load(lay({"a.wav": 1, "wav.scp": f"a {command}"}))


def test_segments_count_from_the_start_of_what_a_command_cuts(lay):
    files = {"wav.scp": "a sph2pipe -c 2 -t 1:2 a.wav |", "segments": "s a 0.25 0.5\nt a 0.5 1.25"}
    corpus = Corpus.load(lay(files | {"a.wav": 3}))
    assert [each.stretch for each in corpus] == [(1.25, 1.5, 1), (1.5, 2, 1)]


def test_a_segment_may_overshoot_by_half_a_second(lay):
    files = {"a.wav": 2, "wav.scp": "a a.wav", "segments": "s a 1 2.5\nt a 1 2.6"}
    near, far = Corpus.load(lay(files))
    assert len(read_audio(near.path, *near.stretch)[0]) == 8000
    with pytest.raises(InputError):
        read_audio(far.path, *far.stretch)


def test_ranges_take_rows_and_columns_with_their_ends(lay):
    matrix = np.arange(12).reshape(4, 3)
    wanted = {"1:2": matrix[1:3], "2:6": matrix[2:], ":,1:2": matrix[:, 1:], "0:0,:": matrix[:1]}
    script = "".join(f"u{n} a.ark:2[{span}]\n" for n, span in enumerate(wanted))
    folder = lay({"a.ark": "a [\n0 1 2\n3 4 5\n6 7 8\n9 10 11 ]\n", "feats.scp": script})
    for utterance, values in zip(Corpus.load(folder), wanted.values(), strict=True):
        np.testing.assert_array_equal(read_features_of(utterance, hop=0.02).values, values)
    for span in "2:7", "4:4", "2:1", ":,0:3":
        with pytest.raises(InputError, match="not within its 4 rows"):
            read_features(f"{folder}/a.ark:2[{span}]")
