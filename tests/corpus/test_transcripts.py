import random

import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError

HTS_CONTEXT = "@1_2/A:0_0_0/B:1-1-2@1-1&1-4#1-3$1-4!0-1;0-1|iy/C:1+1+2"
ONE_TWO = [
    ("a.txt", "[00:00.2] one\n[00:01.2] two"),
    ("a.txt", "one (0:01) two #00:00:01-8#"),
    ("a.txt", "0:00\none\n0:01\ntwo"),
    ("a.txt", "00:00:00 one\n00:00:01 - two"),
    ("a.txt", "[0.00s -> 1.00s] one\n[1.00s -> 2.00s] two"),
    ("a.txt", "Ann Lee  0:00\none\n\nBo  0:01\ntwo"),
    ("a.txt", "Ann (00:00):\none\nBo (00:01):\ntwo"),
    ("a.txt", "ANN: one two"),
    ("a.lab", "[00:00:01] ANN: one\nBO: two"),
    ("a.txt", "Ann: one\nDr. Bo: two"),
    ("a.txt", "ann: one\nbo: two"),
    ("a.txt", "Speaker 1\none\nSpeaker 2: two"),
    ("a.txt", "*CHI:\tone\n*MOT:\ttwo"),
    ("a.txt", "S1 one\nS2 two"),
    ("a.txt", "张三：one\n李四：two"),
    ("a.txt", '"tx"\t"ann"\t"5E-01"\t"1.25"\t"one two"\t'),
    ("a.txt", "A\tone\nB\ttwo"),
    ("a.txt", "0.10 0.50 A: one\n0.50 0.90 B: two"),
    ("a.txt", "0.1\t0.5\tS1\tone\n0.5\t0.9\tS2\ttwo"),
    ("a.txt", "AB\tS1\t0.01\t0.1\tone\nCD\tS2\t0.1\t0.2\ttwo"),
    ("a.txt", "tx\t\t00:00:00.100\t0.1\t00:00:00.500\t0.5\t00:00:00.400\t0.4\tone two\n"),
    ("a.ctm", ";; comment\na 1 0.5 0.2 two 0.9\na 1 0 0.1 <eps>\na 1 0.1 0.2 one 1.0"),
    ("a.txt", "a A 0.10 0.20 one\na A 0.50 0.20 two"),
    ("a.stm", "a 1 ann 0 1 <o,f0,male> { one / won } <sil>\na 1 bo 1 2 two(2) { @ / uh }"),
    ("a.txt", "a 1 ann 0.0 1.0 one two\na 1 gap 1.0 2.0 IGNORE_TIME_SEGMENT_IN_SCORING"),
    (
        "a.lab",
        f"0 50000 x^x-sil+one=two{HTS_CONTEXT}\n50000 90000 x^sil-one+two=x{HTS_CONTEXT}\n"
        f"90000 150000 sil^one-two+x=x{HTS_CONTEXT}",
    ),
    (
        "a.txt",
        f"x^x-one+two=x{HTS_CONTEXT}[2]\nx^x-one+two=x{HTS_CONTEXT}[3]\n"
        f"x^one-two+x=x{HTS_CONTEXT}[2]",
    ),
    ("a.txt", "sil\nsil-one+two\none-two+sil\nsil"),
    ("a.lab", "0 100000 one+two\n100000 200000 one-two"),
    ("a.lab", "0 100000 s2 -1.5 one -9.0 W\n100000 200000 s3 -1.5\n200000 300000 s2 -2.5 two"),
    ("a.lab", "one -12.5\n'two' -3.1"),
    ("a.lab", "0 one\n2500000 two"),
    ("a.lab", "one\ntwo\n///\nwon\ntoo"),
    ("a.lab", '0 2500000 "one two" -1e3'),
    ("a.txt", "<0.10> one <0.90> two"),
    ("a.txt", "ann lee: one\nann lee: two"),
]


@pytest.mark.parametrize(("name", "content"), ONE_TWO)
def test_times_speakers_and_contexts_are_not_words(lay, name, content):
    corpus = Corpus.load(lay({"a.wav": 2, name: content}))
    assert [word for utterance in corpus for word in utterance.words] == ["one", "two"]


@pytest.mark.parametrize(
    "content",
    [
        "start\tend\ttext\n0\t900\tone",
        "Begin Time,End Time,Annotation\n0,900,one",
        "tx\tann\t100\t900\t800\tone",
        "1\t0.1\t0.9\tone",
        "one\t0.1\t0.9",
        "one 0.1 0.9\ntwo 0.9 1.2",
        "ann,0.1,0.9,one",
        "ann;0,1;0,9;one",
        "0.1\t0.9\tone\t0.93",
        "0.1\t0.9\tann\tone",
        "00:00:00:12 - 00:00:01:03\none",
        "a 1 0.1 0.2 one\nb 1 0.1 0.2 two",
        '{"text": "one"}',
        '<?xml version="1.0"?><a>one</a>',
        "{\\rtf1\\ansi one}",
        "@UTF8\n@Begin\n*CHI:\tone .",
        "*CHI:\tone .\n%mor:\tnum|one .",
        "[0.100,0.900]\tG001\tfemale\tone",
        "SPEAKER a 1 0.10 0.80 <NA> <NA> ann <NA> <NA>",
    ],
)
def test_unknown_layout_is_refused_by_name(lay, content):
    with pytest.raises(InputError, match=r"a\.txt"):
        Corpus.load(lay({"a.wav": 2, "a.txt": content}))


@pytest.mark.parametrize(
    "content",
    [
        "10:30 is too late",
        "Meet me at 10:30\nor at 11:15",
        "3:16 says so\n3:17 too",
        "10:30 - 11:00 lunch",
        "Warning: keep out",
        "He said: no.\nShe said: yes.",
        "HE SAID: NO",
        "Speaker 1 is off",
        "S3 is full",
        "CHAPTER 1: The start",
        "我用APP：很好",
        "A: t a: p",
        "a well-known a+b sum",
        "it rose from 2.5 to 3.5\nand fell by 1.5",
        "start, stop\n3 times",
        "[noise] one {breath} two",
        "- 5 degrees",
    ],
)
def test_running_text_is_unchanged(lay, content):
    assert Corpus.load(lay({"a.wav": 2, "a.txt": content}))[0].words == tuple(content.split())


def test_directory_names_the_speaker_of_an_untimed_transcript(lay):
    files = {"ann/a.wav": 1, "ann/a.txt": "Ann: one", "bo/a.wav": 1, "bo/a.txt": "S1: two"}
    actual = [(utterance.speaker, utterance.text) for utterance in Corpus.load(lay(files))]
    assert actual == [("ann", "one"), ("bo", "two")]


def test_long_vowel_label_is_not_a_speaker(lay):
    assert Corpus.load(lay({"a.wav": 1, "a.lab": "b\nOY:\nS1"}))[0].text == "b OY: S1"


def test_stm_gives_speakers_times_and_channels(lay, write_stereo):
    write_stereo(lay({"a.stm": "a B bo 0.5 1.5 two\na A ann 0 1 one"}) / "a.wav", [], [])
    actual = [(item.speaker, item.stretch, item.text) for item in Corpus.load(lay({}))]
    assert actual == [("ann", (0, 1, 0), "one"), ("bo", (0.5, 1.5, 1), "two")]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (r"caf\303\251", "café"),
        (r"\'em", "'em"),
        ("'em", "'em"),
        ('"\'em"', "'em"),
        (r'"a \"b\""', 'a "b"'),
        (r"\.", "."),
        ("0 100000 7 -3.5 seven -1.0", "7"),
        ("7 -3.5", "7"),
        ("ax-h\nwell-known", "ax-h well-known"),
        ("a\n///\nb", "a"),
    ],
)
def test_mlf_labels_follow_htk_syntax(lay, label, expected):
    corpus = Corpus.load(lay({"a.wav": "", "w.mlf": f'#!MLF!#\n"*/a.lab"\n{label}\n.\n'}))
    assert corpus[0].text == expected


def test_mlf_patterns_have_wildcards_and_escapes(lay):
    entries = {"*/one.?.lab": "one", r"*/\303\251.lab": "two", r"C:\data\201\b.lab": "three"}
    mlf = "#!MLF!#\n" + "".join(f'"{name}"\n{text}\n.\n' for name, text in entries.items())
    files = dict.fromkeys(["one.1.wav", "one.2.wav", "é.wav", "b.wav"], "") | {"w.mlf": mlf}
    assert [item.text for item in Corpus.load(lay(files))] == ["three", "one", "one", "two"]


@pytest.mark.parametrize(
    ("entry", "message"), [('"*" -> "labels"', "not followed"), ('"a.lab"\n\\351\n.', "not UTF-8")]
)
def test_unsupported_mlf_entry_is_named(lay, entry, message):
    with pytest.raises(InputError, match=rf"w\.mlf, line \d: .*{message}"):
        Corpus.load(lay({"a.wav": "", "w.mlf": f"#!MLF!#\n{entry}\n"}))


def test_damaged_transcript_gives_a_corpus_or_an_input_error(lay):
    rng = random.Random(0)
    samples = [
        *ONE_TWO,
        ("a.srt", "1\n00:00:00,000 --> 00:00:01,000\n<v A>one\n\n2\n0:01 --> 0:02\nb"),
    ]
    fragments = [*"\n\t :,.\\\"'<[-+0", "-->", "///", "99999999999", ""]
    directory = lay({"a.wav": 2})
    for name, content in samples * 10:
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(content) + 1)
            content = content[:index] + rng.choice(fragments) + content[index + rng.randrange(4) :]
        lay({name: content})
        try:
            assert len(Corpus.load(directory)) > 0
        except InputError as error:
            assert str(directory) in str(error)
        (directory / name).unlink()
