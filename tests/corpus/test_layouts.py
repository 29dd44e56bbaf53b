import random

import numpy as np
import pytest
import soundfile

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.survey import describe
from deltaspeech.errors import InputError

# Each says the same: ann says "один Two" in a, and bo says "3" in b.
LAYOUTS = {
    "sphinx": {
        "etc/x_train.fileids": "ann/a\nbo/b\n",
        "etc/x_train.transcription": "3 (b)\n<s> один Two(2) </s> (a)\n",
    },
    "kaldi": {
        "wav.scp": "a wav/ann/a.flac\nb wav/bo/b.WAV\n",
        "text": "b 3\na один Two\n",
        "utt2spk": "b bo\na ann\n",
    },
    "x.jsonl": {
        "x.jsonl": '{"audio_filepath": "wav/ann/a.flac", "text": "один Two", "speaker": "ann"}\n'
        '{"audio_filepath": "wav/bo/b.WAV", "text": 3, "speaker": "bo", "duration": 1.0}\n'
    },
    "x.tsv": {
        "x.tsv": "client_id\tpath\tsentence\nann\twav/ann/a.flac\tодин Two\nbo\twav/bo/b.WAV\t3\n"
    },
    "wav": {"wav/ann/a.txt": "один\nTwo\n", "wav/bo/b.lab": "0 2500000 3 -71.5\n"},
}
SAVINGS = {
    "clean": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "by hand": lambda text: "\n" + text.replace(" ", "  ").replace("\n", " \n\n").rstrip(),
}


def write(folder, files):
    for name, content in {"wav/ann/a.flac": "", "wav/bo/b.WAV": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)  # Far quicker than overwriting, on some disks.
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def load(folder, layout, changes=()):
    write(folder, LAYOUTS[layout] | dict(changes))
    return Corpus.load(folder if layout in ("sphinx", "kaldi") else folder / layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_every_layout_however_saved_gives_the_same_utterances(tmp_path, layout, saving):
    corpus = load(tmp_path, layout, {n: SAVINGS[saving](t) for n, t in LAYOUTS[layout].items()})
    assert [(each.path, each.text, each.speaker) for each in corpus] == [
        (tmp_path / "wav/ann/a.flac", "один Two", "ann"),
        (tmp_path / "wav/bo/b.WAV", "3", "bo"),
    ]
    assert corpus.normalized()[0].text == "один two"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1251"])
def test_text_that_is_not_utf8_is_named(tmp_path, layout, encoding):
    with pytest.raises(InputError, match=r"line \d: not UTF-8"):
        load(tmp_path, layout, {n: text.encode(encoding) for n, text in LAYOUTS[layout].items()})


@pytest.mark.parametrize(
    ("layout", "changes", "message"),
    [
        ("kaldi", {"wav.scp": "a a.wav\nb sox b.sph -t wav - speed 0.9 |"}, "line 2: .*never run"),
        ("kaldi", {"wav.scp": "a\nb x.ark:9[3]", "text": "a 1\na 2"}, "3 problems"),
        ("kaldi", {"segments": "s c 0 1"}, "segments, line 1: wav.scp has no recording c"),
        ("kaldi", {"segments": "s a 2 1"}, "not after its start"),
        ("kaldi", {"segments": "s a 0,5 1"}, "such as 1.25"),
        ("sphinx", {"etc/x_train.transcription": "3 (b)"}, r"line 1: .* ends in \(a\)"),
        ("sphinx", {"etc/x_train.transcription": "1 (a)\n3"}, "transcription, line 2: expected"),
        ("x.jsonl", {"x.jsonl": '{"path": "a.wav"}\n{"path": '}, "line 2: expected one object"),
        ("x.jsonl", {"x.jsonl": '{"path": "a.wav", "text": ["a"]}'}, "text must be"),
        ("x.jsonl", {"x.jsonl": "[" * 100_000}, "line 1"),
    ],
)
def test_faults_are_named_by_file_and_line(tmp_path, layout, changes, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, layout, changes)


def test_segments_and_offsets_are_stretches(tmp_path):
    changes = {"segments": "s a 0.5 1.5\nt a 2 -1 1\n", "text": "t two\ns one", "utt2spk": ""}
    corpus = load(tmp_path, "kaldi", changes)
    assert [(e.id, e.text, e.stretch) for e in corpus] == [
        ("s", "one", (0.5, 1.5, None)),
        ("t", "two", (2, None, 1)),
    ]
    assert corpus.strays == (str(tmp_path / "wav/bo/b.WAV"),)
    line = '{"audio_filepath": "a.wav", "offset": 1.5, "duration": 2}'
    assert load(tmp_path, "x.jsonl", {"x.jsonl": line})[0].stretch == (1.5, 3.5, None)


def test_kaldi_paths_may_start_from_the_recipes_folder(tmp_path):
    write(tmp_path, {"data/train/wav.scp": "a wav/ann/a.flac"})
    assert Corpus.load(tmp_path / "data/train")[0].path == tmp_path / "wav/ann/a.flac"


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.txt", "0 46797 She had", "She had"),
        ("a.txt", "0 1984 3", "0 1984 3"),
        ("a.lab", "#\n0.06 125 pau\n0.18 125 ao\n", "ao"),
    ],
)
def test_times_in_a_transcript_are_dropped_and_spoken_numbers_kept(tmp_path, name, content, text):
    write(tmp_path, {f"wav/ann/{name}": content})
    assert [each.text for each in Corpus.load(tmp_path / "wav")] == [text, None]


def test_any_damage_gives_a_corpus_or_our_error(tmp_path):
    rng = random.Random(0)
    pieces = [
        *'\n\n \t\0()|:/.\\"{},#\u2028',
        "-1",
        "nan",
        "1e999",
        "\\ud800",
        ".ark:",
        "x" * 300,
        "",
    ]
    extras = {"kaldi": {"segments": "a a 0 1\nb b 1 2\n"}, "sphinx": {}}
    prompts = {"etc/txt.done.data": '( ann/a "One, \\"two\\"." )\n'}
    for number, (layout, more) in enumerate(
        [*((n, extras.get(n, {})) for n in LAYOUTS), ("sphinx", prompts)]
    ):
        for _ in range(200):
            files = LAYOUTS[layout] | more
            name = rng.choice(list(more if more is prompts else files))
            for _ in range(rng.randint(1, 3)):
                at, text = rng.randrange(len(files[name]) + 1), files[name]
                files[name] = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 6) :]
            try:
                corpus = load(tmp_path / str(number), layout, files)
            except InputError as error:
                assert str(tmp_path) in str(error)
            else:
                assert corpus and describe(corpus.normalized()).encode()


def test_an4_loads_by_part_or_whole_and_arctic_by_its_prompts(shared):
    an4 = shared / "corpora/an4"
    train, test = (Corpus.load(an4 / f"etc/an4_{part}.fileids") for part in ("train", "test"))
    assert (len(train), train[0].id, train[0].text, train[0].speaker) == (
        948,
        "an251-fash-b",
        "YES",
        "fash",
    )
    assert sum(len(each.words) for each in test) == 773
    assert set(Corpus.load(an4)) == {*train, *test}
    arctic = Corpus.load(shared / "corpora/cmu_us_slt_arctic")
    assert len(arctic) == 1132 and arctic[0].text.startswith("Author of")


def test_the_survey_counts_labels_and_flags_what_looks_wrong(tmp_path):
    rng = np.random.default_rng(0)
    takes = np.pad(rng.uniform(-0.5, 0.5, (4, 900)), [(0, 0), (900, 0)])
    for name, take in {"yes_1": 0, "yes_2": 1, "yes_3": 2, "yse_1": 2, "notes": 3}.items():
        soundfile.write(tmp_path / f"{name}.wav", takes[take], 8000)
    assert describe(Corpus.load(tmp_path, "{text}_*.wav").normalized()).split("\n  ")[1:] == [
        "2 words, 4 in all: yes (3), yse (1)",
        "no speaker labels",
        "check: 1 rare word: yse (1)",
        "check: 1 duplicated recording: yes_3 = yse_1 (transcripts differ)",
        "check: 1 stray file left out: notes.wav",
    ]


def test_the_survey_says_that_folders_may_be_speakers(tmp_path):
    write(tmp_path, {})
    assert "if they are speakers" in describe(Corpus.load(tmp_path / "wav"))


def test_a_file_of_unknown_extension_is_told_how_it_was_read(tmp_path):
    write(tmp_path, {"a.1": b"\0\0\0\x8e"})
    with pytest.raises(InputError, match="known by their extension"):
        Corpus.load(tmp_path / "a.1")
