"""Words that a lexicon lacks: looked up, or guessed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from deltaspeech.corpus.problems import some
from deltaspeech.errors import InputError
from deltaspeech.language.dictionaries import read_dictionary
from deltaspeech.language.letter_to_sound import LetterToSound
from deltaspeech.language.lexicon import (
    BACKGROUND,
    SPOKEN_NOISE,
    Entries,
    Lexicon,
    units_of,
    written,
)
from deltaspeech.language.symbols import Normalize, is_symbol
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.progress import log

Dictionary = PathLike | Mapping[str, str]

_SHOWN = 200  # guesses, in a message


def read_entries(dictionary: Dictionary, normalize: Normalize) -> Entries:
    """Read the entries of a dictionary file, or of a mapping such as ``{"one": "W AH N"}``."""
    if isinstance(dictionary, Mapping):
        return {normalize(w): {units_of(way.split()): 1.0} for w, way in sorted(dictionary.items())}
    return read_dictionary(dictionary, normalize)


def extend_lexicon(
    lexicon: Lexicon, words: Iterable[str], entries: Entries | None = None
) -> Lexicon:
    """Add those of `words` that can be pronounced, and list the guesses in a warning.

    `entries` take the place of the lexicon's own. The units and the words' numbers stay.
    """
    wanted = sorted(set(words))
    extended = with_guesses(with_entries(lexicon, entries or {}, wanted), wanted)
    warn_of_guesses(guesses_of(extended, wanted))
    return extended


def with_entries(lexicon: Lexicon, entries: Entries, needed: Iterable[str]) -> Lexicon:
    """Add the entries whose units the lexicon has. Those of the `needed` words must be such."""
    units = set(lexicon.units)

    def own(way: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(unit if unit in units else written(unit) for unit in way)

    usable = {
        word: fitting
        for word, ways in entries.items()
        if (fitting := {new: p for way, p in ways.items() if units.issuperset(new := own(way))})
    }
    if misfits := [w for w in needed if w in entries and w not in usable and not is_symbol(w)]:
        strange = {unit for word in misfits for way in entries[word] for unit in own(way)} - units
        raise InputError(
            f"lexicon: the model has no unit {some(sorted(strange))}, as used for {some(misfits)}. "
            f"Its units are {some(lexicon.units[1:], 100)}"
        )
    return lexicon.updated(usable)


def with_guesses(lexicon: Lexicon, words: Sequence[str]) -> Lexicon:
    """Add the words that can be spelt, joined from known parts, or pronounced by rule."""
    lexicon = lexicon.including(words)
    missing = [word for word in words if word not in lexicon.index and _is_word(word)]
    if not missing or (lexicon.kind != "phones" and lexicon.text_version == 1):
        return lexicon
    tokenizer = Tokenizer(version=lexicon.text_version, vocabulary=lexicon.index, is_closed=True)
    parts = {word: tokenizer.split_word(word) for word in missing}
    for word in missing:
        if not lexicon.index.keys() >= set(parts[word]):
            parts[word] = tuple(filter(None, word.split("-")))
    unknown = {part for each in parts.values() for part in each} - lexicon.index.keys()
    has_rules = bool(unknown) and lexicon.kind == "phones"
    sounds = _by_rule(lexicon, unknown) if has_rules else dict.fromkeys(unknown, ())
    found = {}
    for word, each in parts.items():
        ways = [sounds[part] if part in unknown else lexicon.ways(part)[0] for part in each]
        if ways and all(ways):
            found[word] = {sum(ways, ()): 1.0}
    return replace(lexicon.updated(found), guessed=(*lexicon.guessed, *found))


def guesses_of(lexicon: Lexicon, words: Iterable[str]) -> dict[str, str]:
    """Return those of the words that no dictionary pronounced, each with the units it got."""
    guessed = sorted(set(lexicon.guessed).intersection(words))
    return {word: " ".join(map(written, lexicon.ways(word)[0])) for word in guessed}


def warn_of_guesses(guesses: Mapping[str, str]) -> None:
    if not guesses:
        return
    lines = [f"{word}  {units}" for word, units in sorted(guesses.items())]
    lines[_SHOWN:] = [f"and {len(lines) - _SHOWN:,} more"] * (len(lines) > _SHOWN)
    heading = f"{len(guesses):,} of the words are not in the lexicon, and got these pronunciations"
    if SPOKEN_NOISE in guesses.values():
        heading += f" ({SPOKEN_NOISE} is any speech: such a word is aligned, but never recognised)"
    log.warning("%s", "\n  ".join([f"{heading}:", *lines]))


def _is_word(word: str) -> bool:
    return not is_symbol(word) and word not in BACKGROUND


def _by_rule(lexicon: Lexicon, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Guess each word's units, or none, by rules learned from the entries that are not guesses."""
    guessed = set(lexicon.guessed)
    owners = [lexicon.words[n] for n in np.repeat(np.arange(len(lexicon.words)), lexicon.n_ways)]
    ways = [n for n, word in enumerate(owners) if word not in guessed and _is_word(word)]
    names, phones = lexicon.marked_units()
    rules = LetterToSound.learn([owners[n] for n in ways], phones.take(np.array(ways, np.int64)))
    return {w: tuple(names[n] for n in rules.pronounce(w)) if rules else () for w in words}
