import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError

SRT = """1
00:00:00,500 --> 00:00:01,250 X1:40 X2:600 Y1:20 Y2:50
{\\an8}<i>Hello,</i> <font color="#ffff00">Ann</font>
& Bo!

2
00:00:02,000 --> 00:00:03,000
42

3
00:00:03,000 --> 00:00:04,000
♪ [music] ♪
"""
WEBVTT = """WEBVTT - a talk
Kind: captions

STYLE
::cue { color: lime }

NOTE two
lines

intro
00:00.500 --> 00:01.250 align:start position:10%
<c.loud>Hello,</c><00:00:00.700> <ruby>Ann<rt>an</rt></ruby><00:00:00.900>
&amp;&nbsp;Bo!

NOTE checked at 00:00:01.500

7
00:00:02.000 --> 00:00:03.000
42

00:03.000 --> 00:04.000
(applause)
"""
SBV = "0:00:00.500,0:00:01.250\nHello, Ann & Bo!\n\n0:00:02.000,0:00:03.000\n42\n"
WHISPER_LOG = "[00:00.500 --> 00:01.250]  Hello, Ann & Bo!\n[00:02.000 --> 00:03.000]  42\n"


def format_cues(*cues):
    blocks = (f"00:{start:06.3f} --> 00:{end:06.3f}\n{text}\n\n" for start, end, text in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def list_segments(corpus):
    return [(utterance.start, utterance.end, utterance.text) for utterance in corpus]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", SRT),
        ("a.srt", "\ufeff" + SRT.replace("\n", " \r\n")),
        ("a.srt", SRT.replace("\n\n", "\n")),
        ("a.srt", SRT.replace("\n", "\n\n")),
        ("a.en-GB.forced.SRT", SRT),
        ("a.wav.srt", SRT),
        ("a.txt", SRT),
        ("a.lab", SRT),
        ("a.vtt", WEBVTT),
        ("a.en.vtt", WEBVTT),
        ("a.txt", WEBVTT),
        ("a.txt", SBV),
        ("a.txt", WHISPER_LOG),
    ],
)
def test_each_cue_is_a_segment_of_spoken_text(lay, name, content):
    corpus = Corpus.load(lay({"a.wav": 5, name: content}))
    assert list_segments(corpus) == [(0.5, 1.25, "Hello, Ann & Bo!"), (2, 3, "42")]
    assert [utterance.id for utterance in corpus] == ["a@0.500", "a@2.000"]


def test_subtitle_file_is_a_corpus(lay):
    directory = lay({"a.wav": 5, "b.wav": 1, "a.en.vtt": WEBVTT})
    corpus = Corpus.load(directory / "a.en.vtt")
    assert len(corpus) == 2
    assert corpus.sources == (directory / "a.en.vtt",)


@pytest.mark.parametrize(
    ("template", "speakers"),
    [
        ("<v.loud {}>{}</v>", ["Ann Lee", "Bo"]),
        ("{}: {}", ["Ann Lee", "Bo"]),
        (">> {}: {}", ["ANN", "BO"]),
        ("[{}]: {}", ["SPEAKER_00", "SPEAKER_01"]),
    ],
)
def test_voice_tags_and_labels_are_speakers(lay, template, speakers):
    first, second = map(template.format, speakers, ["One.", "Two."])
    corpus = Corpus.load(lay({"a.wav": 5, "a.vtt": format_cues((0, 2, first), (1, 3, second))}))
    assert list_segments(corpus) == [(0, 2, "One."), (1, 3, "Two.")]
    assert [utterance.speaker for utterance in corpus] == speakers


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        pytest.param(
            [
                (0, 1, " \nno<00:00:00.500><c> way</c>"),
                (1, 1.01, "no way\n "),
                (1.01, 2, "no way\nno<00:00:01.500><c> way</c>"),
                (2, 2.01, "no way\n "),
                (2.01, 3, "no way\nyes"),
            ],
            [(0, 1, "no way"), (1.01, 2, "no way"), (2.01, 3, "yes")],
            id="youtube",
        ),
        pytest.param(
            [(0, 1, "a"), (1, 2, "a\nb"), (2, 3, "a\nb\nc"), (3, 4, "b\nc\nd")],
            [(0, 1, "a"), (1, 2, "b"), (2, 3, "c"), (3, 4, "d")],
            id="roll-up",
        ),
        pytest.param(
            [(0, 1, "a"), (1, 2, "a b"), (2, 3, "a b c")],
            [(0, 1, "a"), (1, 2, "b"), (2, 3, "c")],
            id="paint-on",
        ),
        pytest.param(
            [(0, 1, "<u>a</u> b"), (1, 2, "a <u>b</u>")], [(0, 2, "a b")], id="highlighted"
        ),
        pytest.param(
            [(0, 2, "a"), (1, 3, "b"), (2, 4, "c")],
            [(0, 1, "a"), (1, 2, "b"), (2, 4, "c")],
            id="all overlapping",
        ),
        pytest.param(
            [(0, 1, "no"), (1, 2, "no"), (2, 3, "no way")],
            [(0, 1, "no"), (1, 2, "no"), (2, 3, "no way")],
            id="spoken repetition",
        ),
        pytest.param([(0, 1, "a"), (0, 2, "b"), (2, 2, "c")], [(0, 2, "a b c")], id="one start"),
        pytest.param([(3, 9, "b"), (0, 1, "a")], [(0, 1, "a"), (3, 5, "b")], id="past the end"),
        pytest.param([(0, 1, "- Hi.\n-Bye.")], [(0, 1, "Hi. Bye.")], id="dialogue dashes"),
        pytest.param([(0, 1, "Note: 10:30")], [(0, 1, "Note: 10:30")], id="spoken colon"),
    ],
)
def test_each_spoken_word_is_in_one_segment(lay, cues, expected):
    assert list_segments(Corpus.load(lay({"a.wav": 5, "a.vtt": format_cues(*cues)}))) == expected


def test_tier_chooses_among_subtitle_languages(lay):
    files = {"a.en.vtt": format_cues((0, 1, "one")), "a.de.vtt": format_cues((0, 1, "eins"))}
    directory = lay(files | {"a.wav": 1})
    with pytest.raises(InputError, match=r"a\.de\.vtt, a\.en\.vtt.*--tier"):
        Corpus.load(directory)
    assert [utterance.text for utterance in Corpus.load(directory, tier="de")] == ["eins"]


def test_tag_does_not_claim_another_recording(lay):
    files = {"a.wav": 1, "a.2.wav": 1, "a.2.en.vtt": format_cues((0, 1, "two"))}
    assert {item.id: item.text for item in Corpus.load(lay(files))} == {
        "a": None,
        "a.2@0.000": "two",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SRT.replace("00:00:03,000\n42", "00:0x\n42"), "line 7: expected a cue timing"),
        (SRT.replace("00:00:01,250", "00:00:00,250"), "line 2: the cue ends at 0.25 s"),
        ("one two", "has no cue timing"),
    ],
)
def test_malformed_subtitles_are_named(lay, content, message):
    with pytest.raises(InputError, match=rf"a\.srt.*{message}"):
        Corpus.load(lay({"a.wav": 5, "a.srt": content}))
