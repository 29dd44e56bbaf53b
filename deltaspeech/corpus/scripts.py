"""Rules that depend on the script or the language: variant characters, case and punctuation."""

import unicodedata
from functools import cache
from typing import Any

TSHEG = "\u0f0b"  # ends a Tibetan syllable

# A character class of the letters of scripts that put no spaces between words.
UNSPACED = (
    r"[[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Bopomofo}\p{Yi}\p{Tibetan}"
    r"\p{Line_Break=Complex_Context}]&&[\p{L}\p{M}\p{Nl}]]"
)

# Characters that differ from others only in width or in shaping. Full-width commas and colons are
# excluded, since they separate numerals instead of joining digits.
_COMPATIBILITY_FORMS = (
    r"[[[\p{dt=Wide}\p{dt=Narrow}\p{dt=Initial}\p{dt=Medial}\p{dt=Final}\p{dt=Isolated}]"
    r"&&[\p{L}\p{N}]]\ufb00-\ufb17＃％＆＇＋－．／［］]+"
)
_VARIANTS = str.maketrans(
    dict.fromkeys("\u055a\u1fbd", "'")  # the Armenian apostrophe and the Greek koronis
    | dict.fromkeys("\u058a\u05be\u2212", "-")  # the Armenian and Hebrew hyphens, and minus
    | dict.fromkeys("\u055b\u055c\u055e")  # Armenian writes emphasis, ! and ? inside the word
    | {"\u0640": None, "\u0f0c": TSHEG}  # the Arabic tatweel, and the non-breaking tsheg
)
# Each pattern starts with the character and looks behind afterwards, which searches much faster.
_CONTEXTUAL_VARIANTS = {
    r"[\u02bc\u0384\u1fbf](?<=\p{Greek}.|\p{Cyrillic}\u02bc)": "'",
    r"\u2013(?<![^\s(].)(?=\d)": "-",  # an en dash as a minus sign
    r"[\u00a0\u2007\u2009\u202f](?<=\d.)(?=\d{3}(?!\d))": "",  # between groups of digits
    r"[\u0307\p{Variation_Selector}](?<=[iİ]\u0307|\p{Han}\p{Variation_Selector})": "",
}
_LANGUAGE_VARIANTS = {
    **dict.fromkeys(["tr", "tur", "az", "aze", "crh", "gag", "tt"], str.maketrans("I", "ı")),
    "ro": str.maketrans("şţŞŢ", "șțȘȚ"),
    "fa": str.maketrans("\u064a\u0643", "\u06cc\u06a9"),  # Arabic yeh and kaf
}
# Punctuation outside ASCII, unless it occurs inside words or numerals; the middle dot, except in
# Latin words such as Catalan's col·legi; and ASCII's substitutes for the marks of other scripts.
_SEPARATOR = (
    rf"\p{{P}}(?:(?<![\x00-\x7f‘·׳״‿′″٫٬٪‰{TSHEG}])|(?<=\P{{Latin}}·)"
    rf"|(?<=[{UNSPACED}\p{{Ethiopic}}][.:])[.:]*(?!\d)|(?<=[.:])(?={UNSPACED}))"
)


@cache
def compile_pattern(pattern: str) -> Any:
    """Compile a `regex` pattern with set operations. ASCII text never needs that slow import."""
    import regex

    return regex.compile(pattern, regex.VERSION1)


def get_primary_language(language: str | None) -> str:
    """Return ``pt`` for ``pt_BR`` or ``pt-BR``, and an empty string for None."""
    return (language or "").replace("-", "_").partition("_")[0].lower()


def unify_variants(text: str, language: str | None) -> str:
    """Replace variant characters in NFC `text`, so that `str.lower` suits `language`."""
    if not text.isascii():
        forms = compile_pattern(_COMPATIBILITY_FORMS)
        text = forms.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        text = text.translate(_VARIANTS)
        for pattern, replacement in _CONTEXTUAL_VARIANTS.items():
            text = compile_pattern(pattern).sub(replacement, text)
    table = language and _LANGUAGE_VARIANTS.get(get_primary_language(language))
    return text.translate(table) if table else text


def replace_separators(text: str) -> str:
    """Replace with spaces the punctuation that separates words in scripts other than ASCII."""
    return text if text.isascii() else compile_pattern(_SEPARATOR).sub(" ", text)
