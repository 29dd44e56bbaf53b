import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.txt", "0.010000\t0.200000\tone\n", "one"),
        ("a.txt", "0,5\t0,9\t2\n\\\t100.0\t900.0\n0,1\t0,2\tgo to\n1,0\t1,0\t\n", "go to 2"),
        ("a.txt", "0\t1\tone\n1\t2\tsil\n", "one"),
        ("a.txt", "1.0E-02\t0.2\tone", "one"),
        ("a.txt", '"0.01"\t"0.2"\t"one"', "one"),
        ("a.txt", "0,01;0,2;one\n0,3;0,5;two", "one two"),
        ("a.txt", "0.01,0.2,one", "one"),
        ("a.txt", "0 16000 one two", "one two"),
        ("a.txt", "0 15872 3", "3"),
        ("a.TXT", "0 46797 She had your suit.", "She had your suit."),
        ("a.wrd", "305 5723 she\n5600 9000 had\n", "she had"),
        ("a.PHN", "0 305 h#\n305 900 sh\n900 950 epi\n950 999 h#\n", "sh"),
        ("a.lab", "0 100000 sil\n100000 900000 w -7.5 one\n900000 1200000 sp -1.0\n", "w"),
        ("a.lab", "1200000 4500000 one", "one"),
        ("a.lab", "0 100000 a\n100000 200000 b\n///\n0 200000 c\n", "a b"),
        ("a.lab", "0.0 0.5 SIL\n0.5 1.2 one\n", "one"),
        ("a.lab", "0.25 1.5 one\n", "one"),
        ("a.lab", "sil\none\nsp\n2\n", "one 2"),
        ("a.lab", "separator ;\nnfields 1\n#\n0.1 26 H#\n0.2 26 ao ; x\n0.3 26 ssil\n", "ao"),
        ("a.lab", "0.10 125 pau\n0.20 125 ao\n", "ao"),
        ("a.lab", "#\n0.1 125 pau\n", None),
    ],
)
@pytest.mark.parametrize("windows", [False, True])
def test_times_and_silences_are_not_words(lay, name, content, text, windows):
    content = "\ufeff" + content.replace("\n", "\r\n") if windows else content
    assert Corpus.load(lay({"a.wav": 2, name: content}))[0].text == text


@pytest.mark.parametrize("name", ["a.txt", "a.lab"])
@pytest.mark.parametrize(
    "content",
    [
        "42 10115 north street",
        "0 10115 north street",
        "0 1984 3",
        "0 0800 555",
        "1 2 3\n4 5 6",
        "1990 2000 were good years\n10 12000 people came",
        "1914 1918 was one\n1939 1945 another",
        "2.5 3.5 percent",
        "12 15 and\n16 19 too",
        "100 200000",
        "1,2,go",
        "1,000,000,000 people",
        "the sp and sil keys",
    ],
)
def test_spoken_numbers_are_not_times(lay, name, content):
    assert Corpus.load(lay({"a.wav": 2, name: content}))[0].words == tuple(content.split())


def test_a_line_without_times_among_labels_is_named(lay):
    with pytest.raises(InputError, match=r"a\.txt, line 2: expected a start"):
        Corpus.load(lay({"a.wav": 2, "a.txt": "0.1\t0.2\tone\n0.3\ttwo\n0.5\t0.6\tthree"}))
