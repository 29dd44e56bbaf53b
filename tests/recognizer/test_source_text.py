from dataclasses import replace
from pathlib import Path

import pysubs2
import pytest

import deltaspeech as ds
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.recognizer.aligner import Alignment
from deltaspeech.recognizer.passages import Mismatch
from deltaspeech.recognizer.segments import Segment
from deltaspeech.recognizer.source_text import time_source_text

VOCABULARY = {"l'", "un", "你好", "世界", "说"}


def time_text(text, language=None, unspoken=range(0)):
    """Give word n the time from n to n + 1, and return (text, start, end) for each token."""
    tokenizer = Tokenizer(language=language, vocabulary=VOCABULARY, is_closed=True)
    words = tokenizer.tokenize(text).split()
    segments = [Segment(word, n, n + 1, 0.0) for n, word in enumerate(words) if n not in unspoken]
    mismatches = [Mismatch("unspoken", n, n + 1, words[n]) for n in unspoken]
    alignment = Alignment("a", Path("a"), words=tuple(segments), mismatches=tuple(mismatches))
    return time_source_text(text, alignment, tokenizer, bool)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("<s> “Yes,”\nhe said. </s>", None, [("“Yes,” ", 0, 1), ("he ", 1, 2), ("said. ", 2, 3)]),
        ("Oui : « L’un » !", None, [("Oui : ", 0, 1), ("« L’un » !", 1, 3)]),
        ("[door slams] 21—no", "en", [("[door slams] 21—", 0, 2), ("no", 2, 3)]),
        ("Go. - No", None, [("Go. ", 0, 1), ("- No", 1, 2)]),
        ("2 500 ans", "fr", [("2 500 ", 0, 4), ("ans", 4, 5)]),
        ("说：「你好，世界！」", None, [("说：", 0, 1), ("「你好，", 1, 2), ("世界！」", 2, 3)]),
        ("አንድ፡ሁለት።", None, [("አንድ፡", 0, 1), ("ሁለት።", 1, 2)]),
        ("'Go on' now", None, [("'Go ", 0, 1), ("on' ", 1, 2), ("now", 2, 3)]),
        ("?", None, [("?", 0, 1)]),
        ("[noise]", None, []),
    ],
)
def test_source_text_keeps_its_spelling_and_gets_its_words_times(text, language, expected):
    assert time_text(text, language) == expected


def test_unspoken_words_are_omitted_even_if_they_recur():
    assert time_text("A b? A, b.", unspoken=range(2)) == [("A, ", 2, 3), ("b.", 3, 4)]


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_align_writes_subtitles_on_the_recordings_clock(demo_model, demo, cli, tmp_path, format):
    utterance = max(demo[1], key=lambda utterance: len(utterance.words))
    text = f"“{utterance.text.title()}!”"
    (tmp_path / "m.csv").write_text(f"path,text,start\n{utterance.path},{text},0.02\n")
    outcome = cli(
        "align", demo_model, tmp_path / "m.csv", "-o", tmp_path / "out", "--format", format
    )
    assert outcome.status == 0
    (path,) = (tmp_path / "out").rglob(f"*.{format}")
    events = pysubs2.load(path)
    (alignment,) = ds.load(demo_model).align(ds.Corpus.load(tmp_path / "m.csv"), 1)
    assert " ".join(event.plaintext for event in events).split() == text.split()
    assert events[0].start == round(1000 * (alignment.words[0].start + 0.02))
    assert events[-1].end >= round(1000 * (alignment.words[-1].end + 0.02))


def test_ctm_is_sorted_by_recording_channel_and_time(demo_model, demo, tmp_path):
    names = ["b", "a9", "B", "a10"]
    corpus = ds.Corpus(replace(utterance, id=name) for name, utterance in zip(names, demo[1]))
    ds.align(demo_model, corpus, tmp_path, "ctm", jobs=1)
    for path in tmp_path / "words.ctm", tmp_path / "phones.ctm":
        rows = [line.split() for line in path.read_text().splitlines()]
        assert {row[0] for row in rows} == set(names)
        assert rows == sorted(rows, key=lambda row: (row[0].encode(), row[1], float(row[2])))
