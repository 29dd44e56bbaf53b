"""From a transcript as it was written to the words of a model."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from deltaspeech.corpus.scripts import TSHEG
from deltaspeech.corpus.text import TEXT_VERSION, normalize_text
from deltaspeech.language.letters import is_unspaced, partition_characters, split_characters
from deltaspeech.language.numerals import join_digit_groups, spell_numeral
from deltaspeech.language.symbols import is_noise, normalize_transcript, normalize_word

# A clitic or a part of a compound may have the apostrophe or hyphen on either side.
_PART_BOUNDARY = re.compile(r"(?<=['-])|(?=['-])|(?=n't\b)")
_MAX_PARTS_PER_WORD = 32  # of a vocabulary word; this keeps segmentation linear in the length
_GREEK_VOWELS = re.compile("[αεηιουωϊϋ]+")


class _Segmentation(NamedTuple):
    """The cost of segmenting a prefix, and its last step. The smaller tuple is the better."""

    unknown_count: int
    word_count: int
    last_start: int
    last_words: tuple[str, ...]


@dataclass(frozen=True)
class Tokenizer:
    """The text processing that training, alignment and recognition share.

    Parameters
    ----------
    normalize
        Whether to apply `normalize_text`.
    language
        The language of the case mapping and of numerals.
    version
        The version of the rules. Version 1 splits words at hyphens only.
    vocabulary
        The words into which unknown words are split.
    is_closed
        Whether only `vocabulary` is known. Otherwise so is every word that has no digits and is in
        a script with spaces.
    noises
        The bracketed noises that stay in transcripts.
    """

    normalize: bool = True
    language: str | None = None
    version: int = TEXT_VERSION
    vocabulary: Collection[str] = ()
    is_closed: bool = False
    noises: Container[str] = ()
    _parts_by_word: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False)

    def normalize_word(self, word: str) -> str:
        """Normalise a word of a lexicon or language model."""
        return normalize_word(word, self._normalize_text) if self.normalize else word

    def tokenize(self, text: str) -> str:
        """Return the words of the transcript `text`, joined by spaces."""
        if self.normalize:
            text = normalize_transcript(text, self.noises, self._normalize_text)
        if self.language and self.version > 1:
            text = join_digit_groups(text, self.language)
        words = text.split()
        parts = list(chain.from_iterable(map(self.split_word, words)))
        return text if parts == words else " ".join(parts)

    def split_word(self, word: str) -> tuple[str, ...]:
        """Return the known words that a normalised `word` stands for, or else `word` itself."""
        if word not in self._parts_by_word:
            self._parts_by_word[word] = self._look_up(word) or self._segment(word) or (word,)
        return self._parts_by_word[word]

    def _normalize_text(self, text: str) -> str:
        return normalize_text(text, self.language, version=self.version)

    def _look_up(self, word: str) -> tuple[str, ...]:
        """Return `word` if it is known, its words if it is a numeral, and otherwise nothing."""
        is_listed = word in self.vocabulary
        if is_listed and self.is_closed:
            return (word,)
        if self.version > 1 and is_unspaced(word):
            spellings = word, word.rstrip(TSHEG), word + TSHEG
            return next(((s,) for s in spellings if s in self.vocabulary), ())
        if any(map(str.isdigit, word)):
            return self._spell_numeral(word)
        if self.version > 1 and not word.isascii() and word in self._accented_words:
            return (self._accented_words[word],)
        return () if self.is_closed else (word,)

    def _spell_numeral(self, word: str) -> tuple[str, ...]:
        spelling = self.language and spell_numeral(word, self.language)
        if not spelling:
            return ()
        words = self._normalize_text(spelling.replace("-", " ")).split()
        return tuple(part for word in words for part in self.split_word(word))

    def _segment(self, word: str) -> tuple[str, ...]:
        """Split a compound, a word with clitics, or text without spaces into known words."""
        if is_noise(word):
            return ()
        if self.version > 1 and is_unspaced(word):
            return self._segment_unspaced(word)
        if word[:1] == "-" and word[1:2].isdigit():
            return ()  # Splitting would drop the sign.
        if self.version > 1 and self.is_closed:
            parts = list(filter(None, _PART_BOUNDARY.split(word)))
            return self._find_best_segmentation(parts, [None] * len(parts))
        parts = list(filter(None, word.split("-"))) if "-" in word[1:] else []
        known_parts = list(map(self._look_up, parts))
        return sum(known_parts, ()) if all(known_parts) else ()

    def _segment_unspaced(self, word: str) -> tuple[str, ...]:
        """Split `word` by the vocabulary, with characters for the rest, unless none is known."""
        if not self.vocabulary and not any(map(str.isdigit, word)):
            return ()
        parts = partition_characters(word)
        if (respelled := "".join(map(self._inline_numeral, parts))) != word:
            return self.split_word(respelled)
        fallbacks = [
            split_characters([part]) if is_unspaced(part) else self.split_word(part)
            for part in parts
        ]
        words = self._find_best_segmentation(parts, fallbacks)
        has_known_word = any(part in self.vocabulary for part in words)
        return words if has_known_word or words != split_characters([word]) else ()

    def _inline_numeral(self, part: str) -> str:
        """Spell `part` if it is a numeral whose words are in a script without spaces."""
        spelling = "" if is_unspaced(part) else "".join(self._look_up(part))
        return spelling if is_unspaced(spelling) else part

    def _find_best_segmentation(
        self, parts: Sequence[str], fallbacks: Sequence[tuple[str, ...] | None]
    ) -> tuple[str, ...]:
        """Group `parts` into words, with the fewest unknown parts and then the fewest words.

        ``fallbacks[i]`` is the output for ``parts[i]`` if no known word covers it, or None if it
        must be covered. Ties go to the longer last word, as in backward maximum matching.
        """
        best = {0: _Segmentation(0, 0, 0, ())}  # by the number of parts covered
        for start, (part, fallback) in enumerate(zip(parts, fallbacks)):
            if start not in best:
                continue
            unknown_count, word_count = best[start][:2]
            steps = [
                (stop, _Segmentation(unknown_count, word_count + 1, start, words))
                for stop, words in self._match_prefixes(parts, start)
            ]
            if part == "-":
                steps.append((start + 1, _Segmentation(unknown_count, word_count, start, ())))
            elif fallback is not None:
                step = _Segmentation(unknown_count + 1, word_count + 1, start, fallback)
                steps.append((start + 1, step))
            for stop, step in steps:
                best[stop] = min(best.get(stop, step), step)
        outputs = []
        stop = len(parts) if len(parts) in best else 0
        while stop:
            outputs.append(best[stop].last_words)
            stop = best[stop].last_start
        return tuple(word for words in reversed(outputs) for word in words)

    def _match_prefixes(
        self, parts: Sequence[str], start: int
    ) -> list[tuple[int, tuple[str, ...]]]:
        """Return (stop, words) for each ``parts[start:stop]`` that is known or is a numeral."""
        matches = []
        candidate = ""
        for stop, part in enumerate(parts[start : start + _MAX_PARTS_PER_WORD], start + 1):
            candidate += part
            is_single = stop == start + 1 and part != "-"
            is_worth_lookup = is_single or candidate in self.vocabulary or TSHEG in candidate
            if is_worth_lookup and (words := self._look_up(candidate)):
                matches.append((stop, words))
        return matches

    @cached_property
    def _accented_words(self) -> dict[str, str]:
        """Map Greek words as capitals spell them, without the accent, to their one known form.

        Monosyllables are excluded, since they are correct without an accent.
        """
        spellings = defaultdict(list)
        for word in self.vocabulary:
            if "\u0370" <= word[:1] <= "\u03ff":
                decomposed = unicodedata.normalize("NFD", word)
                unaccented = unicodedata.normalize("NFC", decomposed.replace("\u0301", ""))
                if unaccented != word and len(_GREEK_VOWELS.findall(unaccented)) > 1:
                    spellings[unaccented].append(word)
        return {unaccented: words[0] for unaccented, words in spellings.items() if len(words) == 1}
