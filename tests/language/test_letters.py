import pytest

from deltaspeech.language.letters import Alphabet, split_characters, split_letters


@pytest.mark.parametrize(
    "expected",
    [
        "ˈt͡ʃ a",
        "k͜p ˌaː tʰ ɛ̃˧˥ n",
        "ⁿd ɚ kʷʼ a˞",
        "m a⁵⁵",
        "ʻ ā i n a",
        "हिं दी",
        "שָׁ ל וֹ ם",
        "ẹ̀ k ọ́",
        "コ ー ヒ ー",
        "r 2 d 2",
    ],
)
def test_split_letters_keeps_marks_and_modifiers_with_their_base(expected):
    assert split_letters(expected.replace(" ", "")) == tuple(expected.split())


def test_split_letters_drops_punctuation_and_joiners_and_decomposes_hangul():
    assert split_letters("l'é.a\u200cb‿c") == ("l", "é", "a", "b", "c")
    assert split_letters("한") == ("\u1112", "\u1161", "\u11ab")


@pytest.mark.parametrize(
    ("word", "expected"),
    [("tʰaː", "tʰ a"), ("ˈt͡sa", "tʰ s a"), ("ta", "tʰ a"), ("कि", "क"), ("жa", "ж a")],
)
def test_alphabet_approximates_unseen_letters_by_their_base(word, expected):
    alphabet = Alphabet(["<sil>", "tʰ", "a", "s", "क"])
    assert alphabet.approximate(split_letters(word)) == tuple(expected.split())


@pytest.mark.parametrize(
    "expected",
    ["我 用 iphone 打 3 次", "コ ー ヒ ー を", "น้ำ ดื่ ม", "ສ ະ ບ າ ຍ ດີ", "မာ စာ"],
)
def test_split_characters_splits_only_scripts_without_spaces(expected):
    words = [expected.replace(" ", ""), "안녕", "well-known"]
    assert split_characters(words) == (*expected.split(), "안녕", "well-known")


def test_split_characters_splits_tibetan_into_syllables():
    assert split_characters(["བོད་སྐད་", "ཡིན"]) == ("བོད", "སྐད", "ཡིན")
