import itertools
import random

import pytest

from deltaspeech.language.tokenizer import Tokenizer


def tokenize(text, vocabulary, language=None):
    tokenizer = Tokenizer(language=language, vocabulary=set(vocabulary.split()), is_closed=True)
    return tokenizer.tokenize(text)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("well-known well-read x-ray", None, "well known well-read x-ray"),
        ("21 7 -5 -7-7", None, "21 7 -5 -7-7"),
        ("21 7 21st 3.5", "en", "twenty one 7 twenty first three point five"),
        ("1984 1,200", "en", "nineteen eighty four one thousand two hundred"),
        ("007 2-ray 5%", "en", "zero zero seven two ray 5%"),
        ("1.000 3,5", "de", "eintausend drei komma fünf"),
        ("2 500 ou 100 000", "fr", "deux mille cinq cents ou cent mille"),
        ("101 102", "fr", "cent un cent deux"),
    ],
)
def test_only_unknown_words_are_split_or_spelt(text, language, expected):
    assert tokenize(text, "well known x-ray x ray 7", language) == expected


def test_open_vocabulary_changes_only_numerals():
    actual = Tokenizer(language="en").tokenize("a well-known 2-way l'un 你好")
    assert actual == "a well-known two way l'un 你好"


@pytest.mark.parametrize(
    ("text", "vocabulary", "expected"),
    [
        ("L’un l'autre", "l' un", "l' un l'autre"),
        ("qu'aujourd'hui", "qu' aujourd' hui aujourd'hui", "qu' aujourd'hui"),
        ("John's shouldn't've", "john 's should n't 've", "john 's should n't 've"),
        ("a-t-il donne-m'en", "a -t-il donne m' en", "a -t-il donne m' en"),
        ("dog's", "dog s", "dog's"),
        ("研究生命起源。", "研究 研究生 生命 命 起源", "研究 生命 起源"),
        ("我用iPhone打电话", "我 iphone 电话", "我 用 iphone 打 电话"),
        ("谢谢", "你好", "谢谢"),
        ("ฉันดื่มน้ำ", "ฉัน ดื่ม น้ำ น", "ฉัน ดื่ม น้ำ"),
        ("བོད་སྐད་ཡིན།", "བོད་སྐད ཡིན་", "བོད་སྐད ཡིན་"),
        ("ΟΔΟΣ ΠΟΤΕ ΠΟΥ", "οδός πότε ποτέ πού", "οδός ποτε που"),
    ],
)
def test_unknown_word_is_split_into_vocabulary_words(text, vocabulary, expected):
    assert tokenize(text, vocabulary) == expected


def test_numeral_inside_unspaced_text_joins_its_neighbours():
    assert tokenize("3番線です", "三番線 です", "ja") == "三番線 です"
    assert Tokenizer(language="ja").tokenize("3番線") == "三番線"


def test_segmentation_has_fewest_unknown_characters_then_fewest_words():
    rng = random.Random(0)
    for _ in range(100):
        vocabulary = {"".join(rng.choices("一二三", k=rng.randint(1, 3))) for _ in range(5)}
        text = min(vocabulary) + "".join(rng.choices("一二三", k=4))
        costs = []
        for gaps in itertools.product(["", " "], repeat=len(text) - 1):
            words = "".join(map("".join, zip(text, [*gaps, ""]))).split()
            if all(len(word) == 1 or word in vocabulary for word in words):
                costs.append((sum(word not in vocabulary for word in words), len(words)))
        actual = tokenize(text, " ".join(vocabulary)).split()
        assert "".join(actual) == text
        assert (sum(word not in vocabulary for word in actual), len(actual)) == min(costs)
