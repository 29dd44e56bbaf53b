"""Numerals as the words that a language has for them: in full, or not at all.

In several languages num2words drops or garbles signs and fractions without raising an error. Each
language is therefore probed with known values before it is trusted with either.
"""

import re
import unicodedata
from functools import cache

from deltaspeech.corpus.scripts import get_primary_language
from deltaspeech.errors import InputError
from deltaspeech.runtime.progress import log

_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")
_CONVERTER_NAMES = {"kk": "kz", "nb": "no"}  # where num2words departs from ISO 639
# These write 1,000.5 where the others write 1.000,5 or 1 000,5.
_DECIMAL_POINT = frozenset(
    {"en", "ja", "ko", "zh", "he", "th", "hi", "bn", "kn", "te", "am", "cy", "ar", "fa"}
    | {"es_GT", "es_MX", "es_NI", "es_US", "de_CH"}
)
_MAX_DIGITS = 15  # of a quantity; a longer number is read digit by digit
_MAX_AMHARIC = 999_999  # Above this, num2words misspells numbers or loops for ever.
# Three digits before a space may be an item of a list, unless a later group starts with zero.
SPACED_NUMERAL = r"(?<![\w.,])(?<!\d )(?:[1-9]\d?|[1-9]\d\d(?=(?: \d{3})* 0))(?: \d{3})+(?! ?\d)"


def check_language(language: str) -> None:
    """Raise `InputError` unless `language` has the form of a language tag."""
    if not _LANGUAGE_TAG.fullmatch(language):
        raise InputError(
            f"language: expected one of the ISO 639 codes, such as en or pt_BR, got {language!r}"
        )


def join_digit_groups(text: str, language: str) -> str:
    """Rewrite ``12 500`` as ``12500`` if `language` may group digits with spaces."""
    if _uses_decimal_point(language) or not re.search(r"\d \d", text):
        return text
    if _find_converter(language) is None:
        return text
    return re.sub(SPACED_NUMERAL, lambda match: match[0].replace(" ", ""), text)


def spell_numeral(word: str, language: str) -> str | None:
    """Return the words for an integer or a decimal, or None if `word` cannot be spelt in full.

    English also has ordinals such as ``21st``, and reads 1100 to 2099 as years.
    """
    point, comma = ".," if _uses_decimal_point(language) else ",."
    grouped = rf"(?!0)\d{{1,3}}(?:[{comma}'٬]\d{{3}})+"
    match = re.fullmatch(rf"(-?)(\d+|{grouped})(?:[{point}٫](\d+)|(st|nd|rd|th))?", word)
    if not match or (converter := _find_converter(language)) is None:
        return None
    sign, whole, fraction, ordinal = match.groups("")
    digits = _convert_digits(whole)
    is_plain = word == whole and len(whole) == len(digits)
    is_english = converter.startswith("en")
    if len(digits) > _MAX_DIGITS or (len(digits) > 1 and digits[0] == "0"):
        return _spell_digits(digits, converter, " ") if is_plain else None
    if ordinal:
        return _convert(int(digits), converter, "ordinal") if is_english and not sign else None
    if is_english and is_plain and 1100 <= int(digits) < 2100:
        return _convert(int(digits), converter, "year")
    if fraction:
        spelling = _spell_decimal(digits, _convert_digits(fraction), converter)
    else:
        spelling = _convert(int(digits), converter)
    if not sign or not spelling:
        return spelling
    minus = _find_minus(converter)
    return minus and minus + spelling


def _uses_decimal_point(language: str) -> bool:
    return not _DECIMAL_POINT.isdisjoint(_list_locales(language))


def _list_locales(language: str) -> list[str]:
    """Return ``["pt_BR", "pt"]`` for ``pt-br``."""
    primary = get_primary_language(language)
    return [f"{primary}_{re.split('[-_]', language)[-1].upper()}", primary]


@cache
def _find_converter(language: str) -> str | None:
    """Return the name that num2words has for `language`, or warn once and return None."""
    from num2words import CONVERTER_CLASSES

    for locale in _list_locales(language):
        if (name := _CONVERTER_NAMES.get(locale, locale)) in CONVERTER_CLASSES:
            return name
    log.warning("language=%s: num2words lacks this language, so numerals stay as written", language)
    return None


def _convert_digits(text: str) -> str:
    """Return the digits of `text`, which may be of any script, in ASCII."""
    return "".join(str(int(character)) for character in text if character.isdecimal())


def _convert(number: int | str, converter: str, form: str = "cardinal") -> str | None:
    """Call num2words. Return None if it fails, or if its result is not made of words."""
    from num2words import num2words

    if converter == "am" and abs(float(number)) > _MAX_AMHARIC:
        return None
    try:
        spelling = " ".join(num2words(number, lang=converter, to=form).split())
    except ArithmeticError, AttributeError, LookupError, NotImplementedError, TypeError, ValueError:
        return None
    letters = re.sub(r"(?<=\S), |[-' \u200c]", "", spelling)
    is_words = all(unicodedata.category(letter)[0] in "LM" for letter in letters)
    return spelling if letters and is_words else None


def _spell_digits(digits: str, converter: str, separator: str) -> str | None:
    words = [_convert(int(digit), converter) or "" for digit in digits]
    return separator.join(words) if all(words) else None


def _spell_decimal(whole: str, fraction: str, converter: str) -> str | None:
    whole_words = _convert(int(whole), converter)
    if point := _find_point(converter):
        # num2words would round through a float, and drop zeros at either end of the fraction.
        fraction_words = _spell_digits(fraction, converter, " " if " " in point else "")
        return whole_words and fraction_words and whole_words + point + fraction_words
    # Most of the other languages would add a zero to a fraction of zeros, or drop it.
    if len(fraction) > _MAX_DIGITS or not int(fraction) or not _keeps_fractions(converter):
        return None
    spelling = _convert(f"{whole}.{fraction}", converter)
    return None if spelling == whole_words else spelling


@cache
def _find_minus(converter: str) -> str | None:
    """Return the text that precedes a negative number."""
    positive = _convert(5, converter) or ""
    negative = _convert(-5, converter) or ""
    return negative.removesuffix(positive) or None if negative.endswith(positive) else None


@cache
def _find_point(converter: str) -> str | None:
    """Return the text before a fraction, if the language reads fractions digit by digit."""
    three, one, four = (re.escape(_convert(digit, converter) or "") for digit in (3, 1, 4))
    match = re.fullmatch(f"{three}(.+?){one} ?{four}", _convert("3.14", converter) or "")
    return match[1] if match else None


@cache
def _keeps_fractions(converter: str) -> bool:
    """Return whether different fractions get different words."""
    spellings = [_convert(number, converter) for number in ("3", "3.5", "3.05", "3.14", "3.141")]
    return all(spellings) and len(set(spellings)) == len(spellings)
