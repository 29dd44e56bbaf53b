import pytest
from num2words import CONVERTER_CLASSES

from deltaspeech.errors import InputError
from deltaspeech.language.numerals import check_language, spell_numeral


@pytest.mark.parametrize(
    ("word", "language", "expected"),
    [
        ("3.50", "en-GB", "three point five zero"),
        ("-0.5", "en", "minus zero point five"),
        ("1.0", "en", "one point zero"),
        ("3,14", "pl", "trzy przecinek czternaście"),
        ("3.14", "ja", "三点一四"),
        ("٢", "ar", "اثنان"),
        ("1'000", "de_CH", "eintausend"),
        ("2", "kk", "екі"),
        ("3,14", "it", None),
        ("3,14", "tr", None),
        ("3,14", "vi", None),
        ("-5", "vi", None),
        ("-5", "bn", None),
        ("3.5", "de", None),
        ("1,23", "en", None),
        ("5", "zh", None),
        ("1234567", "am", None),
    ],
)
def test_spell_numeral(word, language, expected):
    assert spell_numeral(word, language) == expected


@pytest.mark.parametrize("language", sorted(CONVERTER_CLASSES))
def test_different_numbers_never_share_a_spelling(language):
    fractions = ["", "٫5", "٫05", "٫005", "٫14", "٫141", "٫1415926"]
    wholes = ["0", "3", "15", "21", "1001", "234567", "123456789012345", "123456789012346"]
    numerals = [sign + w + f for sign in ("", "-") for w in wholes for f in fractions]
    spellings = list(filter(None, (spell_numeral(numeral, language) for numeral in numerals)))
    assert spellings
    assert len(set(spellings)) == len(spellings)
    assert not any(character.isdigit() for character in "".join(spellings))


def test_check_language_accepts_tags_and_refuses_names():
    for language in "el", "zh-Hant", "pt_BR", "yue":
        check_language(language)
    with pytest.raises(InputError, match=r"language: expected one of .*en.*'english'"):
        check_language("english")
