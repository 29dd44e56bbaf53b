"""What other toolkits write among their words: sentence boundaries, noises and placeholders."""

import re
from collections.abc import Callable, Container

from deltaspeech.corpus.text import normalize_text

Normalize = Callable[[str], str]

START, STOP, UNKNOWN = "<s>", "</s>", "<unk>"

_BOUNDARY = re.compile(r"(<s>|!enter|!?sent[-_]start)|</s>|!exit|!?sent[-_]end", re.IGNORECASE)
_UNKNOWN = re.compile(r"<unk>|!!?unk", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"!null|!sil|!sp|<eps>|#0|-pau-|@reject@", re.IGNORECASE)
_NOISE = re.compile(r"(\[[^\s\[\]]+\]|\{[^\s{}]+\}|<[^\s<>]+>|(?<!\S)\+\+[^\s+]+\+\+)")


def boundary(word: str) -> str | None:
    """Return `START` or `STOP` if the word is a toolkit's name for it, as HTK's ``!ENTER`` is."""
    match = _BOUNDARY.fullmatch(word)
    return None if match is None else START if match[1] else STOP


def is_noise(word: str) -> bool:
    """Whether the word is bracketed, as ``<NOISE>``, ``[laughter]`` and ``++UM++`` are."""
    return _NOISE.fullmatch(word) is not None


def is_symbol(word: str) -> bool:
    """Whether the word stands for something other than speech, so that it has no spelling."""
    return bool(is_noise(word) or boundary(word) or _PLACEHOLDER.fullmatch(word))


def normalize_word(word: str, normalize: Normalize = normalize_text) -> str:
    """Normalise a word of a lexicon or language model, where a noise is a word too."""
    return word.lower() if is_noise(word) else normalize(word)


def predicted_word(word: str, normalize: Normalize) -> str:
    """Normalise a language model's word, but not a symbol: ``!EXIT`` must not become ``exit``."""
    if _UNKNOWN.fullmatch(word) and normalize(word) != word:
        return UNKNOWN
    return boundary(word) or (word if _PLACEHOLDER.fullmatch(word) else normalize(word))


def remove_boundaries(text: str) -> str:
    """Remove the sentence boundary symbols from `text`, and keep its whitespace."""
    if not _BOUNDARY.search(text):
        return text
    return re.sub(r"\S+", lambda match: "" if boundary(match[0]) else match[0], text)


def normalize_transcript(
    text: str, noises: Container[str], normalize: Normalize = normalize_text
) -> str:
    """Normalise a text, dropping its sentence boundaries and leaving the given noises in place."""
    text = remove_boundaries(text)
    parts, start = [], 0
    for match in _NOISE.finditer(text):
        if (noise := match[0].lower()) in noises:
            parts += [_words(text[start : match.start()], normalize), noise]
            start = match.end()
    if not parts:
        return normalize(text)
    return " ".join(filter(None, [*parts, _words(text[start:], normalize)]))


def _words(stretch: str, normalize: Normalize) -> str:
    """Normalise the text between noises. Mere punctuation, which alone would be a label, goes."""
    return normalize(stretch) if any(map(str.isalnum, stretch)) else ""
