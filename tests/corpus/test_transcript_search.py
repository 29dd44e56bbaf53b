import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError

CLIPS = {"ann/a1.wav": "", "bo/b1.m4a": ""}
VOICE = 'client_id\tpath\tsentence\tup_votes\nann\ta1.mp3\t"One\t2\nbo\tb1.mp3\t"Two," I said\t2\n'
# Each has the texts "one" and "two".
TREES = {
    "librispeech": {
        "7/1/7-1-0.flac": "",
        "7/1/7-1.trans.txt": "7-1-0 ONE\n",
        "8/2/8-2-0.flac": "",
        "8/2/8-2.trans.txt": "8-2-0 TWO\n",
    },
    "common voice": {
        "clips/a1.mp3": "",
        "clips/b1.mp3": "",
        "validated.tsv": VOICE.replace(" I said", ""),
        "clip_durations.tsv": "clip\tduration[ms]\na1.mp3\t900\n",
    },
    "audiofolder": CLIPS | {"metadata.csv": "file_name,text\nann/a1.wav,one\nbo/b1.m4a,two\n"},
    "audiofolder in splits": {
        "test/a.wav": "",
        "test/metadata.jsonl": '{"file_name": "a.wav", "transcription": "one"}\n',
        "train/a.wav": "",
        "train/metadata.csv": "file_name,transcription\na.wav,two\n",
    },
    "ljspeech": {
        "wavs/LJ1.wav": "",
        "wavs/LJ2.wav": "",
        "metadata.csv": 'LJ1|"1,|"one,\nLJ2|2;|two;\n',
    },
    "mlf": CLIPS | {"w.mlf": '#!MLF!#\n"*/b1.lab"\n0 9 two\n.\n"*/ann/a1.lab"\nsil\none\n.\n'},
    "parallel": {"wav/a/1.wav": "", "wav/b/1.wav": "", "txt/a/1.txt": "one", "txt/b/1.txt": "two"},
}


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("windows", [False, True])
def test_published_layouts_are_read_from_their_folder(lay, tree, windows):
    saved = (lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")) if windows else str
    folder = lay({name: saved(text) for name, text in TREES[tree].items()})
    corpus = Corpus.load(folder).normalized()
    assert [each.text for each in corpus] == ["one", "two"]
    assert all(each.path.exists() for each in corpus) and not corpus.strays
    lists = {folder / name for name, text in TREES[tree].items() if text and "dur" not in name}
    assert set((corpus[:1] + corpus.filter(lambda each: False)).sources) == lists


@pytest.mark.parametrize("level", ["", "7", "7/1", "7/1/7-1.trans.txt"])
def test_librispeech_gives_the_same_utterance_from_any_level(lay, level):
    first = Corpus.load(lay(TREES["librispeech"]) / level)[0]
    assert (first.id, first.speaker, first.text) == ("7-1-0", "7", "ONE")


def test_common_voice_keeps_its_quotes_also_after_a_spreadsheet(lay):
    quoted = VOICE.replace('"One', '"""One"').replace('"Two," I said', '"""Two,"" I said"')
    folder = lay({"clips/a1.mp3": "", "train.tsv": VOICE, "test.tsv": quoted})
    for part in "train.tsv", "test.tsv":
        assert [each.text for each in Corpus.load(folder / part)] == ['"One', '"Two," I said']
    with pytest.raises(InputError, match=r"test\.tsv, train\.tsv; give one"):
        Corpus.load(folder)


@pytest.mark.parametrize("rows", ["a|ann|x y\nb|ann|z", "wavs/a.wav|x y|ann\nwavs/b.wav|z|ann"])
def test_a_speaker_in_an_ljspeech_list_is_not_text(lay, rows):
    corpus = Corpus.load(lay({"wavs/a.wav": "", "wavs/b.wav": "", "list.txt": rows}) / "list.txt")
    assert [(e.speaker, e.text, e.path.exists()) for e in corpus] == [
        ("ann", "x y", True),
        ("ann", "z", True),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ann/a1.en.ass", "[Script Info]"),
        ("ann/a1.cha", "*CHI:\tone ."),
        ("ann/a1.pdf", "%PDF"),
        ("ann/a1.utt", "one"),
        ("ann/a1.eaf", "<xml/>"),
        ("ann/a1.json", '{"text": "one"}'),
        ("ann/a1.docx", "PK"),
        ("text", "a1 one\nb1 two"),
        ("ann/said.txt", "a1 one"),
        ("all.txt", "one (a1)\ntwo (b1)"),
        ("list.csv", "path,text\nann/a1.wav,one\nbo/b1.m4a,two".encode("utf-16")),
        ("metadata.csv", "file_name,words\nann/a1.wav,one"),
        ("Transcripts.xlsx", "PK"),
    ],
)
def test_folders_are_not_words_beside_a_transcript_that_cannot_be_read(lay, name, content):
    folder = lay(CLIPS | {name: content})
    with pytest.raises(InputError, match=f"seem to be in {name}"):
        Corpus.load(folder)
    assert [each.text for each in Corpus.load(folder, "{text}/*.wav")] == ["ann", "bo"]


def test_notes_and_bare_lists_of_files_are_not_transcripts(lay):
    extras = {"README.txt": "a1 is loud", "testing_list.txt": "ann/a1.wav\n", "who.csv": "ann,f"}
    extras |= {"ann/a1.png": "PNG\0", "ann/a1.md5": "d41d8cd", "ann/a1.ema": "0.1 0.2\n"}
    assert [each.text for each in Corpus.load(lay(CLIPS | extras))] == ["ann", "bo"]


def test_an_mlf_entry_without_its_full_stop_is_refused(lay):
    with pytest.raises(InputError, match="a1 do not end"):
        Corpus.load(lay(CLIPS | {"w.mlf": '#!MLF!#\n"*/a1.lab"\none\n"*/b1.lab"\ntwo\n.\n'}))


@pytest.mark.parametrize(
    "rows",
    [
        '"a"|"1"|"one"',
        "sep=|\na|1|one|\n||",
        "id|text\na|one",
        "My corpus\n\na|one",
        "filename|text\na|one",
    ],
)
def test_an_ljspeech_list_may_come_from_a_spreadsheet(lay, rows):
    corpus = Corpus.load(lay({"wavs/a.wav": "", "metadata.csv": rows}))
    assert [(each.id, each.text) for each in corpus] == [("a", "one")]


@pytest.mark.parametrize("name", ["a.eaf", "a.cha", "a.docx", "a.trs", "a.json", "eaf/a.eaf"])
@pytest.mark.parametrize("other_files", [{}, {"b.wav": "", "b.txt": "two"}])
def test_unread_format_is_named_without_word_directories(lay, name, other_files):
    with pytest.raises(InputError, match=f"{name}, in a format that is not read"):
        Corpus.load(lay({"a.wav": "", name: '{"text": "one"}'} | other_files))


def test_unread_format_is_ignored_beside_a_readable_transcript(lay):
    files = {"a.wav": "", "a.txt": "one", "a.eaf": "", "b.wav": "", "b.json": '{"gain": 3}'}
    assert [utterance.text for utterance in Corpus.load(lay(files))] == ["one", None]


def test_unread_format_given_as_the_corpus_is_named(lay):
    with pytest.raises(InputError, match=r"a\.eaf: \.eaf files are not read"):
        Corpus.load(lay({"a.eaf": "<xml/>"}) / "a.eaf")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"one/a": "One.", "turn_on/a": "Turn on!", "one/b": "won"}, []),
        ({"7/a": "seven", "zero/a": "0", "03_go/a": "go"}, []),
        ({"ann/yes/a": "yes", "bo/no/a": "no"}, ["ann", "bo"]),
        ({"yes/ann/a": "yes", "no/ann/a": "no"}, ["ann"]),
        ({"ann/a": "Ann", "ann/b": "yes", "bo/a": "no"}, ["ann", "bo"]),
    ],
)
@pytest.mark.parametrize("layout", ["sidecars", "mlf"])
def test_word_directory_is_not_a_speaker(lay, texts, expected, layout):
    files = {f"{stem}.wav": "" for stem in texts}
    if layout == "mlf":
        entries = (f'"*/{stem}.lab"\n"{text}"\n.\n' for stem, text in texts.items())
        files["words.mlf"] = "#!MLF!#\n" + "".join(entries)
    else:
        files |= {f"{stem}.txt": text for stem, text in texts.items()}
    assert Corpus.load(lay(files)).speakers == expected
