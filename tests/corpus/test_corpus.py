import random

import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.runtime.inputs import bundled

CLEAN = "path,text,speaker\na/1.wav,один два,ann\nb 2.wav,three,\n"


def load(folder, content):
    path = folder / "list.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Corpus.load(path)


def tree(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("path,text", "Path,TEXT"),
        CLEAN.replace("path,text,speaker", "File Name,Sentence,Speaker ID"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("a/1", "a\\1"),
        CLEAN.replace("один два", '"один\n два"'),
        "```csv\n" + CLEAN + "```",
        CLEAN + "Total,2,",
        CLEAN.replace("b 2", "path,text,speaker\nb 2"),
        "Recordings of March,,\n\n" + CLEAN,
        'Audio\n"Exported; by Ann, 5 May\n' + CLEAN.replace(",", "\t"),
        "# list.csv\n" + CLEAN.replace(",", "|"),
        CLEAN.replace("path,text,speaker", "filename,label,spk_id"),
        CLEAN.replace("path,text,speaker", "Audio-Path,Word,Talker"),
        "label,file,transcript,speaker\n0,a/1.wav,один два,ann\n1,b 2.wav,three",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "speaker,notes,text,path\nann,x,один два,./a/1.wav\n,y,three,b 2.wav",
    ],
)
def test_a_manifest_however_saved_gives_the_same_utterances(tmp_path, content):
    assert list(load(tmp_path, content)) == [
        Utterance("a/1", tmp_path / "a/1.wav", "один два", "ann"),
        Utterance("b%202", tmp_path / "b 2.wav", "three", None),
    ]


def test_a_manifest_needs_only_paths(tmp_path):
    (utterance,) = load(tmp_path, "path\n/audio/a.wav\n")
    assert (str(utterance.path), utterance.text, utterance.words) == ("/audio/a.wav", None, ())


def test_rows_may_name_stretches_and_their_own_ids(tmp_path):
    corpus = load(tmp_path, "path,start,end,id\na.wav,0,1.5,\na.wav,1.5,,\na.wav,,,whole")
    expected = [("a@0.000", 0, 1.5), ("a@1.500", 1.5, None), ("whole", 0, None)]
    assert [(each.id, each.start, each.end) for each in corpus] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("path,text\n", "no rows"),
        ("a.wav,one\n", "line 1: expected a header"),
        ("a.wav,file\nb.wav,edit\n", "line 1: expected a header"),
        ("path,text,text\na.wav,b,c", "line 1: two columns"),
        ("path,text\na.wav,one, two\n", "line 2: 3 fields"),
        ("Title\n\npath,text\na.wav,one, two\n", "line 4: 3 fields"),
        ("path,text\n\n,one\n", "line 3: the path is empty"),
        ("path,text\na.wav,one\na.wav,two\n", "line 3: line 2 already"),
        ('path,text\na.wav,"one\nb.wav,two\n', "line 2: a double quote"),
        ("path,start\na.wav,soon\n", "line 2: start must be"),
        ("path,text\na.wav,é\n".encode("latin-1"), "line 2: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("path,text\n".encode("utf-16-le"), "not UTF-8"),
        ("path,text\n,a\nb.wav,c,d\n", "2 problems\n.*line 2.*\n.*line 3"),
    ],
)
def test_a_faulty_manifest_is_named_with_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"list\.csv.*{message}"):
        load(tmp_path, content)


def test_any_text_gives_a_corpus_or_our_error(tmp_path):
    rng = random.Random(0)
    pieces = [*',,;\t\n\n"\0 ./\\%\u2028', "a.wav", "1", "nan", "é"]
    for _ in range(500):
        try:
            corpus = load(tmp_path, "path,text,end\n" + "".join(rng.choices(pieces, k=12)))
            assert all(len(each.id.split()) == 1 for each in corpus)
        except InputError as error:
            assert "list.csv" in str(error)


def test_a_missing_manifest_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        Corpus.load(tmp_path / "gone.csv")


def test_folders_are_words_and_junk_is_ignored(tmp_path):
    tree(
        tmp_path, "yes/a.wav", "да/a.WAV", "yes/._a.wav", "yes/.DS_Store", "__MACOSX/a.wav", "x.md"
    )
    (tmp_path / "yes/loop").symlink_to(tmp_path)
    assert [(e.id, e.text) for e in Corpus.load(tmp_path)] == [("yes/a", "yes"), ("да/a", "да")]


def test_ids_are_distinct_and_independent_of_other_files(tmp_path):
    (alone,) = Corpus.load(tree(tmp_path, "w/a b.wav"))
    corpus = Corpus.load(tree(tmp_path, "w/a_b.wav", "w/a%20b.wav", "v/a b.wav"))
    assert alone in corpus and len({each.id for each in corpus}) == 4


def test_deeper_folders_are_not_guessed_to_be_words(tmp_path, caplog):
    assert Corpus.load(tree(tmp_path, "ann/yes/1.wav"))[0].text is None
    assert "--pattern" in caplog.text


def test_a_pattern_finds_labels_whatever_the_extension_and_reports_misfits(tmp_path, caplog):
    tree(tmp_path, "all/ann/yes_1_b.flac", "all/bo/no_2.wav", "all/bo/noise.wav")
    corpus = Corpus.load(tmp_path, "{speaker}/{text}_*.wav")
    assert [(each.speaker, each.text) for each in corpus] == [("ann", "yes"), ("bo", "no")]
    assert "1 of 3" in caplog.text and "noise.wav" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "message"), [("{word}.wav", "the fields are"), ("{text}-*.wav", "no file fits")]
)
def test_a_useless_pattern_is_refused(tmp_path, pattern, message):
    with pytest.raises(InputError, match=message):
        Corpus.load(tree(tmp_path, "a.wav"), pattern)


def test_corpora_are_filtered_sliced_and_joined(tmp_path):
    corpus = load(tmp_path, CLEAN)
    labelled = corpus.filter(lambda each: each.speaker)
    assert (len(labelled), corpus.speakers, corpus[0].words) == (1, ["ann"], ("один", "два"))
    assert labelled + corpus[1:] == corpus
    with pytest.raises(InputError, match="same id"):
        corpus + labelled


def test_the_demo_is_small_complete_and_tests_on_unseen_voices():
    folder = bundled("data") / "demo"
    train, test = Corpus.load(folder / "train.csv"), Corpus.load(folder / "test.csv")
    assert not set(train.speakers) & set(test.speakers)
    assert {each.path for each in train + test} == set(folder.rglob("*.flac"))
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 5e6
