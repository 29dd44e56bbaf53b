import gzip
import math
import random

import pytest

from deltaspeech.corpus.text import normalize_text
from deltaspeech.errors import InputError
from deltaspeech.language import arpa
from deltaspeech.language.dictionaries import read_dictionary
from deltaspeech.language.symbols import normalize_transcript, normalize_word
from tests.language.tables import as_table

DICTIONARIES = {
    "cmu": ";;; a comment\nA  AH0\nA(1)  EY1\nTWO  T UW1 # a number\n",
    "sphinx": "A      AH\nA(2)   EY\nTWO    T UW\n",
    "kaldi": "a AH\na EY\ntwo T UW\n[noise] NSN\n",
    "kaldi with probabilities": "a 1 AH\na 1.0 EY\ntwo\t1\tT UW\n",
    "kaldi with silences": "a 1.0 0.2 1 0.9 AH\na 1 0.2 1.1 1 EY\ntwo 1 0.3 1 1 T UW\n",
    "htk": "A [a] AH sp\nA [a] 1.0 EY sp\nTWO [] T UW sp\n",
    "htk with whole probabilities": "A [a] 1 AH sp\nA EY sp\nTWO [the number 2] 1 T UW sp\n",
    "some probabilities": "a 1 AH\na EY\ntwo T UW\n",
    "mfa": "a\t1\t1\t1\t1\tAH\na\t1\t0.2\tEY\ntwo\tT UW\n",
    "comments": "#my own words\n// more\n% and more\na AH #1\na EY ; rare\ntwo T UW //2\n",
    "heading and syllables": "Word\tPronunciation\na\tAH .\na\tˈ EY\ntwo\tT - UW\n",
}
ARPA = (
    "a comment\n\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-99 <s> -0.5\n-1 </s>\n-0.5 A -0.25\n"
    "-2 [NOISE]\n\n\\2-grams:\n-0.1 <s> A\n-1 A [NOISE]\n\n\\end\\\n"
)
SAVINGS = [
    str,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\n" + text.replace(" ", " \t").replace("\n", "\t\t\n\n ").rstrip(),
    lambda text: text.replace(" ", "\u00a0"),
]


def read_arpa(path, normalize=str):
    return as_table(arpa.read_arpa(path, normalize))


def saved(folder, content, name="file"):
    (folder / name).unlink(missing_ok=True)  # Far quicker than overwriting, on some disks.
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("style", DICTIONARIES)
@pytest.mark.parametrize("save", SAVINGS)
def test_every_style_of_dictionary_however_saved_is_the_same(tmp_path, style, save):
    entries = read_dictionary(saved(tmp_path, save(DICTIONARIES[style])), normalize_text)
    assert entries == {"a": {("AH",): 1, ("EY",): 1}, "two": {("T", "UW"): 1}}


def test_digits_may_be_phones_and_silence_has_one_name(tmp_path):
    entries = read_dictionary(saved(tmp_path, "œuf 9 f\nde 0.25 d @\n!SIL sil\n"))
    assert entries == {"œuf": {("9", "f"): 1}, "de": {("d", "@"): 0.25}, "!SIL": {("<sil>",): 1}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no pronunciations"),
        ("a AH\ntwo\nb B\nc\n", "2 problems\n.*line 2.*\n.*line 4"),
        ("a 0.0 AH", "line 1"),
        ("a -0.5 AH", "line 1"),
        ("a 0.5", "line 1"),
        ("a\t0,5\tAH", "such as 0.5"),
        ("two,T UW", "spaces or tabs"),
        ("two;T UW", "spaces or tabs"),
        ("two, T UW", "spaces or tabs"),
        ('"two","T UW"', "no quotes"),
        ("two\t/tu/", "or slashes"),
        ("a AH\ntwo T UW 1", "line 2"),
        ("a AH\ntwo 1", "line 2"),
        ("two\tT UW\tchecked", "a column besides"),
        ("My lexicon\none\tW AH N\ntwo\tT UW", "line 1: 'lexicon' looks like a word"),
        ("one W AH N\nnew york N UW Y AO R K", "line 2: 'york' looks like a word"),
        ("one W AH N\nten T EH N\ntwo T UW new", "line 3: 'new' looks like a word"),
        ('two\t"T UW"', "no quotes"),
        ("a AH".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_faulty_dictionary_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read_dictionary(saved(tmp_path, content))


@pytest.mark.parametrize("save", SAVINGS)
def test_an_arpa_model_however_saved_is_read_in_natural_logs(tmp_path, save):
    ten = math.log(10)
    expected = {
        ("<s>",): (-math.inf, -0.5 * ten),
        ("</s>",): (-ten, 0),
        ("a",): (-0.5 * ten, -0.25 * ten),
        ("<s>", "a"): (-0.1 * ten, 0),
    }
    zipped = saved(tmp_path, gzip.compress(save(ARPA).encode()), "lm.gz")
    for path in saved(tmp_path, save(ARPA)), zipped:
        assert read_arpa(path, normalize_text) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "no .end. line"),
        ("-1 </s>\n", "", "do not add up"),
        ("-0.1", "-0,1", "line 13: expected a log probability"),
        ("-0.1", "0.8", "line 13: expected a log probability"),
        ("2=2", "11=2", "line 4: the limit"),
        ("1=4", "1=250001", "line 3: the limit"),
        ("2=2", "2=4999997", "line 4: the limit"),
    ],
)
def test_a_faulty_arpa_model_is_named_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read_arpa(saved(tmp_path, ARPA.replace(old, new)))


@pytest.mark.parametrize(
    "content",
    [
        "one\tW AH N\none more\tW AH N M AO R\ntwo\tT UW\n",
        "one\tW AH N\none T\tW AH N T IY\ntwo\tT UW\n",
        "one\t1\tW AH N\nwindows 7\t1\tW IH N\ntwo\t1\tT UW\n",
        "ONE  W AH1 N\nONE MORE  W AH1 N M AO1 R\nTWO  T UW1\n",
        "one W AH N\none more\tW AH N M AO R\ntwo T\tUW\n",
    ],
)
def test_a_headword_with_a_space_is_left_out_and_named(tmp_path, caplog, content):
    entries = read_dictionary(saved(tmp_path, content), normalize_word)
    assert entries == {"one": {("W", "AH", "N"): 1}, "two": {("T", "UW"): 1}}
    assert "line 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "units"),
    [
        ("y 1 m\nmy m 1\n", ("1", "m")),
        ("y 1 1 m\nmy 1 m 1\n", ("1", "m")),
        ("y 0.5 0.2 1 1 9 f\nmy m a\n", ("9", "f")),
        ("y 12 5\nmy 5 12 1\n", ("12", "5")),
    ],
)
def test_numbers_that_the_file_uses_as_units_stay_units(tmp_path, content, units):
    assert list(read_dictionary(saved(tmp_path, content))["y"]) == [units]


def test_symbols_are_not_ways_of_saying_the_words_that_they_resemble(tmp_path):
    content = "!ENTER [] sil\n!EXIT []\n!SIL sil\nENTER EH N T ER\nSIL S IH L\n#HASH HH AE SH\n"
    entries = read_dictionary(saved(tmp_path, content), normalize_word)
    assert {word: list(ways) for word, ways in entries.items()} == {
        "enter": [("EH", "N", "T", "ER")],
        "sil": [("S", "IH", "L")],
        "#hash": [("HH", "AE", "SH")],
        "!ENTER": [("<sil>",)],
        "!EXIT": [("<sil>",)],
    }


def test_noises_stay_in_a_lexicon_and_in_transcripts_that_have_them(tmp_path):
    content = "<NOISE> NSN\n[laugh] [laugh]\n++UM++ +UM+\n"
    entries = read_dictionary(saved(tmp_path, content), normalize_word)
    assert list(entries) == ["<noise>", "[laugh]", "++um++"]
    text = "!ENTER <NOISE>, One [cough] [LAUGH]two ++um++. !EXIT"
    assert normalize_transcript(text, entries) == "<noise> one [laugh] two ++um++"


@pytest.mark.parametrize("normalize", [str, normalize_word])
@pytest.mark.parametrize(
    "ends", ["!ENTER !EXIT", "SENT-START SENT-END", "!SENT_START !SENT_END", "<S> </S>"]
)
def test_every_toolkits_sentence_boundaries_are_the_same(tmp_path, normalize, ends):
    start, stop = ends.split()
    expected = read_arpa(saved(tmp_path, ARPA), normalize)
    theirs = saved(tmp_path, ARPA.replace("<s>", start).replace("</s>", stop))
    assert read_arpa(theirs, normalize) == expected


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Trie Language Model\x03\x9a\0\0", "binary Sphinx"),
        (b"\x11\0\0\0Darpa Trigram LM\0", "binary Sphinx"),
        (b"mmap lm format version 5\n\0\0\x80", "binary KenLM"),
        (b"\xd6\xfd\xb2\x7e\x06\0\0\0vector", "binary OpenFst"),
        (b"\x93\x01\0\0\0\xff", "a binary file"),
        (b"BZh91AY&SY\xff", "not by gzip"),
        (ARPA.encode("utf-16"), "line 1: not UTF-8"),
        (ARPA.replace("A", "É").encode("latin-1"), "line 9: not UTF-8"),
    ],
)
def test_a_file_that_is_no_arpa_text_is_called_what_it_is(tmp_path, pack, content, message):
    with pytest.raises(InputError, match=message):
        read_arpa(saved(tmp_path, pack(content)))


def test_gzip_is_known_by_its_contents_and_its_checksum_counts(tmp_path):
    zipped = gzip.compress(ARPA.encode())
    assert read_arpa(saved(tmp_path, zipped)) == read_arpa(saved(tmp_path, ARPA, "unpacked.gz"))
    with pytest.raises(InputError, match="damaged gzip"):
        read_arpa(saved(tmp_path, zipped[:-8] + bytes(8)))


def test_lines_are_numbered_across_blocks(tmp_path, monkeypatch):
    expected = read_arpa(saved(tmp_path, ARPA))
    monkeypatch.setattr(arpa, "_BLOCK", 24)
    assert read_arpa(saved(tmp_path, ARPA)) == expected
    for fault, message in ("-0,1", "expected a log"), ("-0\0", "not UTF-8"):
        with pytest.raises(InputError, match=f"line 13: {message}"):
            read_arpa(saved(tmp_path, ARPA.replace("-0.1", fault)))


@pytest.mark.parametrize(("limit", "value"), [("MAX_NGRAMS", 6), ("MAX_WORDS", 4)])
def test_a_header_cannot_hide_a_model_past_the_limit(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(arpa, limit, value)
    assert len(read_arpa(saved(tmp_path, ARPA))) == 6
    with pytest.raises(InputError, match=r"line 1\d: "):
        read_arpa(saved(tmp_path, ARPA.replace("-0.1", "-1 B A\n" * 20 + "-0.1")))


def test_the_highest_order_has_no_back_off_weights(tmp_path):
    assert read_arpa(saved(tmp_path, ARPA.replace("<s> A", "<s> A -2")))["<s>", "A"][1] == 0


def test_any_damage_gives_a_value_or_our_error(tmp_path):
    rng = random.Random(0)
    pieces = [*"\n \t\0#[]()\\=.-0²٣", "nan", "inf", "1e999", " # ", ""]
    for read, clean in [(read_arpa, ARPA)] * 3 + [
        (read_dictionary, t) for t in DICTIONARIES.values()
    ]:
        for _ in range(300):
            text = clean
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(text) + 1)
                text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 4) :]
            try:
                result = read(saved(tmp_path, text), normalize_text)
            except InputError as error:
                assert "file" in str(error)
                continue
            for value in result.values():
                numbers = value.values() if read is read_dictionary else value
                assert all(number < math.inf for number in numbers)


@pytest.mark.parametrize("word", ["oui\u00a0!", "\u3000", "a\u2009b", "b\u0085", "a\u2028b"])
def test_arpa_word_ends_only_at_ascii_whitespace(tmp_path, word):
    path = saved(tmp_path, ARPA.replace("[NOISE]", word))
    assert read_arpa(path) == read_arpa(saved(tmp_path, ARPA, "plain"), drop_noise)


def drop_noise(word):
    return word.replace("[NOISE]", "")


def test_arpa_word_with_unicode_space_is_normalised_as_one_word(tmp_path):
    path = saved(tmp_path, ARPA.replace("[NOISE]", "Oui\u00a0!"))
    assert ("a", "oui") in read_arpa(path, normalize_text)


@pytest.mark.parametrize(
    ("line", "word", "units"),
    [
        (r"\344\275\240 [\344\275\240] n i sp", "你", ("n", "i")),
        (r"caf\303\251 k a f \303\251", "café", ("k", "a", "f", "é")),
        (r"a\\101 a", r"a\101", ("a",)),
        (r"\'em e m", "'em", ("e", "m")),
        (r"it\'s i t s", "it's", ("i", "t", "s")),
        (r"a\\b r\ b", "a\\b", ("r\\", "b")),
        ('"\'em" [them] 0.5 e m', "'em", ("e", "m")),
        ("'\"quote' [] k w", '"quote', ("k", "w")),
        ("'tis t' i s", "'tis", ("t'", "i", "s")),
    ],
)
def test_read_dictionary_decodes_htk_strings(tmp_path, line, word, units):
    entries = read_dictionary(saved(tmp_path, f"{line}\nsee s i\n"))
    assert list(entries) == [word, "see"]
    assert list(entries[word]) == [units]


@pytest.mark.parametrize("headword", ['"new york"', r"new\ york", "new\u00a0york"])
def test_read_dictionary_reports_headword_with_protected_space(tmp_path, caplog, headword):
    content = f"{headword} n u j\nsee s i\noui\u00a0! w i\nno n o\nyes j e\n"
    entries = read_dictionary(saved(tmp_path, content), normalize_word)
    assert list(entries) == ["see", "oui", "no", "yes"]
    assert list(entries["oui"]) == [("w", "i")]
    assert "line 1" in caplog.text


def test_read_dictionary_refuses_octal_escapes_in_another_encoding(tmp_path):
    with pytest.raises(InputError, match=r"line 1: the octal escapes .* not UTF-8"):
        read_dictionary(saved(tmp_path, r"caf\351 k a f e"))
