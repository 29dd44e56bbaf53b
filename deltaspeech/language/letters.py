"""Splitting a word into letters, and text in a script without spaces into characters."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from deltaspeech.corpus.scripts import TSHEG, UNSPACED, compile_pattern

# IPA's aspiration, length, tone and other modifiers. The okina and the half rings are consonants.
_MODIFIER = (
    r"[[\u02b0-\u02ff\u1d2c-\u1d6a\u1d78\u1d9b-\u1dbf\u2070-\u2079\u207f¹²³\ua700-\ua71f"
    r"\U00010780-\U000107ba]--[ʻʾʿˈˌ]]"
)
_TIE = r"[\u035c\u0361]"
_CLUSTER = r"(?=[\p{L}\p{M}\p{N}])\X"
# A stress mark precedes its letter, and so does a modifier that has no letter before it.
_LETTER = (
    rf"(?:[ˈˌ]|{_MODIFIER})*{_CLUSTER}"
    rf"(?:(?<={_TIE}\p{{M}}*){_CLUSTER}|{_MODIFIER}|\p{{M}}|[ˈˌ]$)*"
)
_BASE = rf"[[\p{{L}}\p{{N}}]--{_MODIFIER}--[ˈˌ]]"
_HANGUL_LETTER = r"\p{Hangul}"
_IGNORABLE = r"[\p{Cf}\p{Variation_Selector}]"
# Tibetan marks the ends of its syllables, which therefore take the role of characters.
CHARACTER = rf"[\p{{Tibetan}}&&[\p{{L}}\p{{M}}]]+{TSHEG}*|(?={UNSPACED})\X\p{{M}}*"


def split_code_points(word: str) -> tuple[str, ...]:
    """Return the letters, marks and digits of `word` one by one, with Hangul decomposed to jamo."""
    parts = (unicodedata.normalize("NFD", c) if "가" <= c <= "힣" else c for c in word)
    return tuple(c for part in parts for c in part if unicodedata.category(c)[0] in "LMN")


def split_letters(word: str) -> tuple[str, ...]:
    """Return the grapheme clusters of `word` with their IPA modifiers, and Hangul as jamo."""
    if word.isascii():
        return split_code_points(word)
    word = unicodedata.normalize("NFC", compile_pattern(_IGNORABLE).sub("", word))
    letters: list[str] = []
    for letter in compile_pattern(_LETTER).findall(word):
        is_hangul = compile_pattern(_HANGUL_LETTER).match(letter)
        letters += split_code_points(letter) if is_hangul else [letter]
    return tuple(letters)


class Alphabet:
    """The units of a trained letter model, which must also spell letters that it has not seen."""

    def __init__(self, units: Iterable[str]) -> None:
        self._units = set(units)
        self._unit_by_base: dict[str, str] = {}
        for unit in sorted(self._units, key=lambda unit: (len(unit), unit)):
            if not unit.isascii() and len(bases := compile_pattern(_BASE).findall(unit)) == 1:
                self._unit_by_base.setdefault(bases[0], unit)

    def approximate(self, letters: tuple[str, ...]) -> tuple[str, ...]:
        """Replace unseen `letters` with units. A base letter that no unit has stays unchanged."""
        if self._units.issuperset(letters):
            return letters
        return tuple(unit for letter in letters for unit in self._decompose(letter)) or letters

    def _decompose(self, letter: str) -> list[str]:
        """Take the longest prefixes of `letter` that are units, and skip its unknown modifiers."""
        if letter.isascii() and letter not in self._unit_by_base:
            return [letter]
        for stop in range(len(letter), 0, -1):
            if letter[:stop] in self._units:
                return [letter[:stop], *(self._decompose(letter[stop:]) if letter[stop:] else [])]
        rest = self._decompose(letter[1:]) if letter[1:] else []
        if not compile_pattern(_BASE).match(letter):
            return rest
        return [self._unit_by_base.get(letter[0], letter[0]), *rest]


def is_unspaced(word: str) -> bool:
    """Return whether `word` has a letter of a script that puts no spaces between words."""
    return not word.isascii() and compile_pattern(UNSPACED).search(word) is not None


def partition_characters(word: str) -> list[str]:
    """Return the characters of scripts without spaces in `word`, and the runs between them."""
    return list(filter(None, compile_pattern(f"({CHARACTER})").split(word)))


@lru_cache(maxsize=1 << 16)
def _split_word_characters(word: str) -> tuple[str, ...]:
    if not is_unspaced(word):
        return (word,)
    parts = (part.rstrip(TSHEG) for part in partition_characters(word))
    return tuple(part for part in parts if part.strip("-'"))


def split_characters(words: Sequence[str]) -> tuple[str, ...]:
    """Split those `words` that are in a script without spaces into characters."""
    return tuple(part for word in words for part in _split_word_characters(word))
