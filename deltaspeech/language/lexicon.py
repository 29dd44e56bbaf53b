"""Words, and the units that they are made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from deltaspeech.acoustic.algorithms.tying import SILENCE
from deltaspeech.corpus.text import TEXT_VERSION
from deltaspeech.language.letters import Alphabet, split_code_points, split_letters
from deltaspeech.language.symbols import is_noise
from deltaspeech.runtime.ragged import Ragged, offsets_of, ranges

SILENCE_NAME = "<sil>"
# The names that Kaldi, Sphinx, Festival, TIMIT and Julius give to that unit.
SILENCES = frozenset({"sil", "SIL", "<SIL>", "pau", "ssil", "h#", "H#", "silB", "silE"})
SPOKEN_NOISE = "spn"  # Kaldi's name for the unit of any word that cannot be pronounced
NO_STRESS = -1
_SHOWN = 1000  # unknown words, in a message

# Labels for clips that hold no word to report. They are trained like words and never printed.
BACKGROUND = frozenset(
    {"_background_noise_", "_background_", "_noise_", "_silence_", "_unknown_", "<unk>"}
)

# Per word, each pronunciation with its probability.
Entries = Mapping[str, Mapping[tuple[str, ...], float]]


class Stressed(str):
    """A vowel as a dictionary wrote it. It equals its unit's name, which has no stress mark."""

    stress: int


@cache
def stressed(unit: str, stress: int) -> str:
    """The unit's name, carrying a stress of 0, 1 or 2 unless that is `NO_STRESS`."""
    if stress == NO_STRESS:
        return unit
    name = Stressed(unit)
    name.stress = stress
    return name


def written(unit: str) -> str:
    """The unit's name followed by its stress mark, if it carries one."""
    return f"{unit}{unit.stress}" if isinstance(unit, Stressed) else unit


@dataclass(frozen=True)
class Lexicon:
    """Word w has the pronunciations first[w]:first[w + 1]. Unit 0 is silence."""

    kind: str  # "words", "letters" or "phones"
    words: tuple[str, ...]
    units: tuple[str, ...]
    first: np.ndarray
    pronunciations: Ragged
    log_probabilities: np.ndarray
    stress: np.ndarray | None = None  # like the pronunciations' values, if any vowel is marked
    guessed: tuple[str, ...] = ()  # the words that no dictionary had
    language: str | None = None  # of the transcripts, for their case and their numerals
    text_version: int = TEXT_VERSION  # of the rules that normalised and spelt the words

    @classmethod
    def of(cls, entries: Entries, kind: str = "phones", units: Sequence[str] = ()) -> Lexicon:
        """Build from entries. Unless `units` is given, the units are theirs, in sorted order."""
        used = {unit for ways in entries.values() for way in ways for unit in way}
        units = tuple(units) or (SILENCE_NAME, *sorted(map(str, used - {SILENCE_NAME})))
        index = {unit: number for number, unit in enumerate(units)}
        ways = [way for each in entries.values() for way in each]
        flat = np.array([index[unit] for way in ways for unit in way], np.int64)
        marks = (getattr(unit, "stress", NO_STRESS) for way in ways for unit in way)
        stress = np.fromiter(marks, np.int8, len(flat))
        priors = [p / sum(each.values()) for each in entries.values() for p in each.values()]
        return cls(
            kind,
            tuple(entries),
            units,
            offsets_of([len(each) for each in entries.values()]),
            Ragged(flat, offsets_of([len(way) for way in ways])),
            np.log(priors),
            stress if (stress != NO_STRESS).any() else None,
        )

    @classmethod
    def of_words(cls, words: Iterable[str]) -> Lexicon:
        """Build a lexicon in which each word is its own unit."""
        return cls.of({word: {(word,): 1.0} for word in words}, "words")

    @classmethod
    def of_letters(cls, words: Iterable[str]) -> Lexicon:
        """Build a lexicon in which each word's units are its letters."""
        return cls.of({word: {spell(word): 1.0} for word in words}, "letters")

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @property
    def n_ways(self) -> np.ndarray:
        return np.diff(self.first)

    def ways(self, word: str) -> list[tuple[str, ...]]:
        """The word's pronunciations, whose vowels carry their stress."""
        number, found = self.index[word], []
        for low, high in pairwise(
            self.pronunciations.offsets[self.first[number] : self.first[number + 1] + 1]
        ):
            units = [self.units[unit] for unit in self.pronunciations.values[low:high]]
            found.append(tuple(map(stressed, units, self._stresses[low:high].tolist())))
        return found

    def marked_units(self) -> tuple[list[str], Ragged]:
        """The units with each stress that they have, and the pronunciations in terms of those."""
        keys = 4 * self.pronunciations.values + self._stresses - NO_STRESS
        kinds, which = np.unique(keys, return_inverse=True)
        names = [stressed(self.units[key // 4], key % 4 + NO_STRESS) for key in kinds.tolist()]
        return names, self.pronunciations.like(which)

    @cached_property
    def _stresses(self) -> np.ndarray:
        none = np.full(len(self.pronunciations.values), NO_STRESS, np.int8)
        return none if self.stress is None else self.stress

    def updated(self, entries: Entries) -> Lexicon:
        """Add these words or pronounce them anew, in its own units. Words keep their numbers."""
        if not entries:
            return self
        given = Lexicon.of(entries, self.kind, self.units)
        index = self.index | {w: len(self.words) + n for w, n in given.index.items()}
        chosen = np.array([*index.values()])
        first = np.append(self.first[:-1], self.first[-1] + given.first)
        n_ways = np.diff(first)[chosen]
        ways = ranges(first[chosen], n_ways)
        both = self.pronunciations + given.pronunciations
        stress = np.append(self._stresses, given._stresses)[both.rows(ways)]
        return replace(
            self,
            stress=stress if (stress != NO_STRESS).any() else None,
            guessed=tuple(word for word in self.guessed if word not in entries),
            words=tuple(index),
            first=offsets_of(n_ways),
            pronunciations=both.take(ways),
            log_probabilities=np.append(self.log_probabilities, given.log_probabilities)[ways],
        )

    def including(self, words: Iterable[str]) -> Lexicon:
        """Add those of these words that can be spelt. Existing words keep their numbers."""
        new = [word for word in words if word not in self.index]
        if self.kind != "letters" or not new:
            return self
        units = set(self.units)
        if self.text_version == 1:
            spellings = {word: spell(word, split_code_points) for word in new}
        else:
            alphabet = Alphabet(self.units)
            spellings = {word: alphabet.approximate(spell(word)) for word in new}
        return self.updated({w: {s: 1.0} for w, s in spellings.items() if units.issuperset(s)})

    def is_spoken(self, word: str) -> bool:
        """Whether it is printed: background labels, noises and words that are silence are not."""
        if self.kind == "phones" and is_noise(word):
            return False
        if word not in self.index or word in BACKGROUND:
            return word not in BACKGROUND
        return self._has_sound[self.index[word]]

    @cached_property
    def _has_sound(self) -> list[bool]:
        """For each word, whether its first pronunciation is more than silence."""
        ways = self.pronunciations
        sounds = np.bincount(ways.owners, ways.values != SILENCE, len(ways))
        return (sounds[self.first[:-1]] > 0).tolist()


def noises_of(entries: Entries) -> frozenset[str]:
    """The noises that have a sound of their own to be trained."""
    return frozenset(
        word for word, ways in entries.items() if is_noise(word) and set(ways) != {(SILENCE_NAME,)}
    )


def unknown_words(words: Sequence[str], where: str) -> str:
    """Return a message that lists words which are not in a lexicon or model."""
    more = f" and {len(words) - _SHOWN} more" if len(words) > _SHOWN else ""
    return f"{len(words)} of the words are not in {where}: {' '.join(words[:_SHOWN])}{more}"


def units_of(names: Iterable[str]) -> tuple[str, ...]:
    """Return a pronunciation in which every usual name of silence is `SILENCE_NAME`."""
    return tuple(SILENCE_NAME if name in SILENCES else name for name in names)


def spell(word: str, split: Callable[[str], tuple[str, ...]] = split_letters) -> tuple[str, ...]:
    """Return the letters that `split` finds in `word`. A background label is a single unit."""
    if word in BACKGROUND:
        return (word,)
    if word.isascii() and word.isalpha():
        return tuple(word.lower())
    return split(word.lower()) or tuple(word)
