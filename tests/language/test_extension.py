import itertools

import numpy as np
import pytest

from deltaspeech.errors import InputError
from deltaspeech.language.edits import count_errors
from deltaspeech.language.extension import extend_lexicon, guesses_of, read_entries
from deltaspeech.language.kneser_ney import follow, kneser_ney
from deltaspeech.language.lexicon import Lexicon, written
from deltaspeech.language.symbols import normalize_word
from deltaspeech.runtime.ragged import Ragged

SOUNDS = {"b": "B", "t": "T", "x": "K S", "sh": "SH", "ll": "L", "a": "AA1", "i": "IY0", "o": "OW2"}


def made_up_language():
    """c is S before i and otherwise K, and a final e is silent."""
    for parts in itertools.product(["b", "c", "x", "sh"], "aio", ["t", "ll", "c"], "aie"):
        sounds = [
            SOUNDS.get(part, "" if part == "e" else "S" if after == "i" else "K")
            for part, after in zip(parts, [*parts[1:], ""])
        ]
        yield "".join(parts), " ".join(filter(None, sounds))


@pytest.fixture
def lexicon(tmp_path):
    lines = [f"{word} {way}\n" for n, (word, way) in enumerate(made_up_language()) if n % 7]
    (tmp_path / "lex").write_text("".join(lines))
    return Lexicon.of(read_entries(tmp_path / "lex", normalize_word))


def test_rules_learn_digraphs_context_silent_letters_and_stress(lexicon, caplog):
    held = dict(list(made_up_language())[::7])
    extended = extend_lexicon(lexicon, held)
    assert guesses_of(extended, held) == held
    assert extended.words[: len(lexicon.words)] == lexicon.words and "AA" in extended.units
    assert "bata  B AA1 T AA1" in caplog.text


def test_accents_and_hyphens_are_read_but_digits_and_other_scripts_are_not(lexicon):
    words = ["bàta", "bati-bata", "b4ta", "бата", "<noise>"]
    assert guesses_of(extend_lexicon(lexicon, words), words) == {
        "bàta": "B AA1 T AA1",
        "bati-bata": "B AA1 T IY0 B AA1 T AA1",
    }


def test_a_handful_of_entries_gives_no_rules():
    few = Lexicon.of(read_entries({"at": "AA T", "ta": "T AA"}, normalize_word))
    assert extend_lexicon(few, ["tat"]).words == few.words


def test_a_users_entry_replaces_the_lexicons_own_and_a_guess(lexicon):
    guessed = extend_lexicon(lexicon, ["bata"])
    entries = read_entries({"BATA": "T", "bati": "B B", "unused": "ZH"}, normalize_word)
    mended = extend_lexicon(guessed, ["bata", "bati"], entries)
    assert mended.index == guessed.index and not mended.guessed
    assert (mended.ways("bata"), mended.ways("bati")) == ([("T",)], [("B", "B")])
    assert [written(unit) for unit in mended.ways("bate")[0]] == ["B", "AA1", "T"]
    with pytest.raises(InputError, match="no unit ZH, as used for unused"):
        extend_lexicon(lexicon, ["unused"], entries)


def test_the_ngram_sums_to_one_after_every_history():
    rng = np.random.default_rng(0)
    trie = kneser_ney(Ragged.of([rng.integers(1, 4, rng.integers(1, 9)) for _ in range(40)]), 7)
    for node in range(len(trie.token)):
        weights = [follow.py_func(trie, node, token)[1] for token in range(4)]
        assert np.exp(weights).sum() == pytest.approx(1)


def test_held_out_words_of_cmudict_get_most_of_their_phones(shared, tmp_path):
    lines = (shared / "corpora/cmudict/cmudict-en-us.dict").read_text().splitlines()
    pairs = [line.split(maxsplit=1) for line in lines if "(" not in line]
    held = dict(pairs[5::500])
    lexicon = Lexicon.of(read_entries(dict(pairs[::10]), str))
    guesses = guesses_of(extend_lexicon(lexicon, held), held)
    errors = sum(count_errors(way.split(), guesses.get(w, "").split()) for w, way in held.items())
    assert errors < 0.15 * sum(len(way.split()) for way in held.values())


def test_word_is_pronounced_by_joining_known_parts():
    entries = {"l'": "l", "un": "U~", "你": "n i", "好": "h ao"}
    words = ["l'un", "你好", "你们"]
    lexicon = extend_lexicon(Lexicon.of(read_entries(entries, str)), words)
    assert guesses_of(lexicon, words) == {"l'un": "l U~", "你好": "n i h ao"}
