"""The one normalisation of transcripts, lexicons and language models."""

import re
import unicodedata
from functools import lru_cache

from deltaspeech.corpus.scripts import replace_separators, unify_variants

# Model files store this. Version 1 has no rules that depend on the script or the language.
TEXT_VERSION = 2

# Invisible marks that editors leave behind. The joiners are spelling in some scripts, and stay.
_INVISIBLE = "\u00ad\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_SPELLING = str.maketrans(
    {"’": "'", "\u2010": "-", "\u2011": "-", "İ": "i", "\u200b": " "} | dict.fromkeys(_INVISIBLE)
)
_NOISE = re.compile(
    r"\[[^\[\]]*\]|\{[^{}]*\}|(?<!\S)\+\+[^\s+]+\+\+(?!\S)|(?!</?s>|<unk>)<[^\s<>][^<>]*>"
)
_BREAK = re.compile(
    r"--+|\.\.+|(?<!\d),|,(?!\d)|[\u2012-\u2015\u2e3a\u2e3b\ufe58]"  # the last are the dashes
    r"""|[;!?¡¿"()“”„«»‹›…•，。、；：！？（）「」『』《》【】،؛؟।॥]"""
)
_QUOTED = re.compile(r"(?<!\S)['‘](\w.{0,200}?)'(?!\w)")
# Punctuation to Unicode, but part of a word where it occurs: c#, 5%, _noise_, 'em, pre-.
_PART_OF_WORD = frozenset("#%&*@/\\_'-׳་")
_UNIT_SIGNS = frozenset("٪‰′″")  # without which a numeral would have another meaning


def normalize_text(text: str, language: str | None = None, *, version: int = TEXT_VERSION) -> str:
    """Convert to NFC and lower case, and drop bracketed noises and punctuation around words.

    Letters, marks, digits and symbols of every script stay, and so do ``<s>``, ``</s>`` and
    ``<unk>``. A text that is only punctuation is a label, and stays too. Applying this twice
    changes nothing.

    Parameters
    ----------
    text
        A transcript or a word.
    language
        A code such as ``tr``, for a language with its own case mapping or letter variants.
    version
        The version of the rules. Models of formats 1 to 3 were trained with version 1.
    """
    if text.isascii() and text.isalpha() and not (language and "I" in text):
        return text.lower()  # as for most of a lexicon's words
    # Taking one thing out can expose another. Real text settles in one round.
    while (simpler := _simplify(text, language, version)) != text:
        text = simpler
    return text


def _simplify(text: str, language: str | None, version: int) -> str:
    text = unicodedata.normalize("NFC", text)
    if version > 1:
        text = unify_variants(text, language)
    text = text.translate(_SPELLING).lower()
    text = " ".join(_NOISE.sub(" ", text).split())
    separated = _BREAK.sub(" ", _QUOTED.sub(r"\1", text))
    if version > 1:
        separated = replace_separators(separated)
    words = [_trim(word, version) for word in separated.split()]
    return " ".join(filter(None, words)) or text


@lru_cache(maxsize=1 << 16)
def _trim(word: str, version: int) -> str:
    if not word.strip("-'"):
        return ""
    if version > 1 and word[-1] in _UNIT_SIGNS and word[-2:-1].isdigit():
        return _trim(word[:-1], version) + word[-1]
    kept = [
        n for n, c in enumerate(word) if c in _PART_OF_WORD or unicodedata.category(c)[0] != "P"
    ]
    if not kept:
        return ""
    decimal = word[: kept[0]] == "." and word[kept[0]].isdigit()
    return word[0 if decimal else kept[0] : kept[-1] + 1]
