"""Transferring an alignment's times to the transcript as it was written."""

from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from deltaspeech.corpus.scripts import compile_pattern
from deltaspeech.formats.subtitles import Token
from deltaspeech.language.letters import CHARACTER
from deltaspeech.language.numerals import SPACED_NUMERAL
from deltaspeech.language.symbols import remove_boundaries
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.recognizer.aligner import Alignment
from deltaspeech.recognizer.segments import Segment

# Text between spaces. A bracketed noise and a numeral may have spaces inside.
_CHUNK = (
    r"(?:\[[^\[\]]*\]|\{[^{}]*\}|<[^\s<>][^<>]*>"
    rf"|{SPACED_NUMERAL}|\d[\u00a0\u2007\u2009\u202f]\d|\S)+\s*"
)
_OPENING = r"[\p{Ps}\p{Pi}¿¡]"
# Where a line may break without a space: at a character of a script without spaces, and after a
# dash, a zero-width space or the punctuation of other scripts. Punctuation stays with its word.
_BREAK_OPPORTUNITY = (
    rf"{_OPENING}*(?:{CHARACTER})[\p{{P}}--{_OPENING}]*"
    r"|(?<=(?:--|[[\u200b\p{P}]--[\x00-\x7f\p{Pi}\p{Ps}¿¡’]]))(?=\p{L})"
)


class _Piece(NamedTuple):
    text: str
    words: Sequence[str]


def time_source_text(
    text: str, alignment: Alignment, tokenizer: Tokenizer, is_spoken: Callable[[str], bool]
) -> list[Token]:
    """Return the spoken parts of a transcript in their own case and punctuation, with times.

    Parameters
    ----------
    text
        The transcript before tokenization.
    alignment
        Its alignment, from which the times come.
    tokenizer
        The tokenizer that produced the alignment's words.
    is_spoken
        Whether an alignment includes a word, as opposed to a noise or a background label.
    """

    def find_words(source: str) -> list[str]:
        words = tokenizer.tokenize(source).split()
        # Punctuation on its own survives normalisation, but not within a sentence.
        is_dropped = tokenizer.normalize and not retained_words.issuperset(words)
        return [] if is_dropped and not _count_letters(words) else list(filter(is_spoken, words))

    retained_words = set(tokenizer.tokenize(text).split())
    pieces = _attach_punctuation(list(_split_pieces(text, find_words)))
    segments = iter(_match_segments([word for piece in pieces for word in piece.words], alignment))
    tokens = []
    for piece in pieces:
        if timed := list(filter(None, islice(segments, len(piece.words)))):
            tokens.append(Token(piece.text, timed[0].start, timed[-1].end))
    return tokens


def _split_pieces(text: str, find_words: Callable[[str], list[str]]) -> Iterator[_Piece]:
    """Yield the smallest pieces of `text` that are made of whole words, or of none."""
    for chunk in compile_pattern(_CHUNK).findall(remove_boundaries(text)):
        # Line breaks become spaces. Non-breaking spaces stay.
        chunk = compile_pattern(r"[\s--[\u00a0\u202f]]+").sub(" ", chunk)
        words = find_words(chunk)
        if len(words) > 1:
            yield from _split_chunk(chunk, words, find_words)
        else:
            yield _Piece(chunk, words)


def _split_chunk(
    chunk: str, words: Sequence[str], find_words: Callable[[str], list[str]]
) -> Iterator[_Piece]:
    """Split `chunk` at the break opportunities that have as many letters before them as a word."""
    matches = compile_pattern(_BREAK_OPPORTUNITY).finditer(chunk)
    bounds = sorted({0, len(chunk), *(index for match in matches for index in match.span())})
    lengths = [_count_letters(find_words(chunk[a:b])) for a, b in pairwise(bounds)]
    word_offsets = accumulate(_count_letters([word]) for word in words)
    word_count_by_offset = {offset: count for count, offset in enumerate(word_offsets, 1)}
    start = first_word = 0
    if sum(lengths) == _count_letters(words):
        for stop, offset in zip(bounds[1:], accumulate(lengths)):
            if first_word < (word_count := word_count_by_offset.get(offset, 0)) < len(words):
                yield _Piece(chunk[start:stop], words[first_word:word_count])
                start = stop
                first_word = word_count
    yield _Piece(chunk[start:], words[first_word:])


def _count_letters(words: Sequence[str]) -> int:
    return sum(character.isalnum() for word in words for character in word)


def _attach_punctuation(pieces: Sequence[_Piece]) -> list[_Piece]:
    """Join each piece that has no words to the previous one, or if it opens, to the next."""
    joined: list[_Piece] = []
    prefix = ""
    for text, words in pieces:
        is_opening = compile_pattern(rf"{_OPENING}+\s*").fullmatch(text)
        if words:
            joined.append(_Piece(prefix + text, words))
            prefix = ""
        elif prefix or not joined or is_opening or _starts_turn(joined[-1].text, text):
            prefix += text
        else:
            joined[-1] = joined[-1]._replace(text=joined[-1].text + text)
    if joined:
        joined[-1] = joined[-1]._replace(text=joined[-1].text + prefix)
    return joined


def _starts_turn(previous: str, text: str) -> bool:
    """Return whether `text` is a dialogue dash after the end of a sentence."""
    is_dash = compile_pattern(r"\p{Pd}\s*").fullmatch(text)
    return bool(is_dash and compile_pattern(r"\p{Sentence_Terminal}\W*$").search(previous))


def _match_segments(words: Sequence[str], alignment: Alignment) -> list[Segment | None]:
    """Return the segment of each of a transcript's `words`, or None if it is not spoken."""
    entries: list[tuple[float, str, Segment | None]] = [
        (mismatch.start, word, None)
        for mismatch in alignment.mismatches
        if mismatch.kind == "unspoken"
        for word in mismatch.text.split()
    ]
    entries += [(segment.start, segment.label, segment) for segment in alignment.words]
    entries.sort(key=lambda entry: entry[0])
    labels = [label for _, label, _ in entries]
    segments = [segment for _, _, segment in entries]
    if labels == words:
        return segments
    matched: list[Segment | None] = [None] * len(words)
    for kind, i, i_stop, j, j_stop in SequenceMatcher(None, words, labels, False).get_opcodes():
        if kind == "equal":
            matched[i:i_stop] = segments[j:j_stop]
        elif kind == "replace":  # A piece was tokenized differently out of its context.
            for index in range(i, i_stop):
                matched[index] = segments[j + (index - i) * (j_stop - j) // (i_stop - i)]
    return matched
