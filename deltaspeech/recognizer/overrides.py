"""Changing what a trained recogniser listens for, and how hard it searches."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from deltaspeech.corpus.lines import numbered_lines
from deltaspeech.corpus.problems import listing, some
from deltaspeech.errors import InputError
from deltaspeech.language.arpa import read_arpa
from deltaspeech.language.extension import (
    Dictionary,
    extend_lexicon,
    guesses_of,
    read_entries,
    warn_of_guesses,
    with_entries,
)
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.lexicon import unknown_words
from deltaspeech.language.symbols import is_symbol
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.transcripts import get_tokenizer, prepare_transcripts
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.parsing import parse, rules_of
from deltaspeech.runtime.progress import log
from deltaspeech.trellis.options import SearchOptions

Phrases = PathLike | Iterable[str]


def with_search(first_pass: FirstPass, settings: Mapping[str, Any]) -> FirstPass:
    """Change the ``search.*`` settings. Any other is fixed by training."""
    for key in settings:
        if not str(key).startswith("search."):
            raise InputError(f"{key}: only search.* settings can be changed after training")
    own = {key.removeprefix("search."): value for key, value in settings.items()}
    changes = parse(own, rules_of(SearchOptions), "search.")
    return replace(first_pass, search=replace(first_pass.search, **changes))


def with_language(
    first_pass: FirstPass, normalize: bool, dictionary: Dictionary | None, lm: PathLike | None,
    phrases: Phrases | None,
) -> FirstPass:  # fmt: skip
    """Change the pronunciations, the grammar or both. `normalize` is as it was in training."""
    if lm is not None and phrases is not None:
        raise InputError("give either a language model or phrases, not both")
    if phrases is not None:
        return _with_phrases(first_pass, normalize, dictionary, phrases)
    normalize_word = get_tokenizer(first_pass.lexicon, normalize).normalize_word
    entries = None if dictionary is None else read_entries(dictionary, normalize_word)
    lexicon, grammar = first_pass.lexicon, first_pass.grammar
    if lm is not None:
        ngrams = read_arpa(lm, normalize_word)
        words = ngrams.vocabulary
        lexicon = extend_lexicon(lexicon, words, entries)
        grammar = Grammar.of_ngrams(ngrams, lexicon.index)
        _warn(words - lexicon.index.keys(), f"in {lm} cannot be pronounced, and are left out")
    elif entries is not None:
        words = {lexicon.words[word] for word in grammar.vocabulary}
        lexicon = with_entries(lexicon, entries, words)
        unheard = {word for word in entries.keys() - words if not is_symbol(word)}
        _warn(unheard, "in the lexicon are not in the model's grammar; add --phrases or --lm")
    return replace(first_pass, lexicon=lexicon, grammar=grammar)


def _with_phrases(
    first_pass: FirstPass, normalize: bool, dictionary: Dictionary | None, phrases: Phrases
) -> FirstPass:
    """Allow only these sentences, whose words are spelt and pronounced as a transcript's are."""
    if isinstance(phrases, str | os.PathLike):
        name, lines = str(phrases), numbered_lines(phrases)
    else:
        name, lines = "phrases", list(enumerate(phrases, 1))
    texts = [text for _, text in lines]
    first_pass, ready, _ = prepare_transcripts(first_pass, normalize, texts, dictionary)
    lexicon = first_pass.lexicon
    faults = [
        f"{name}, line {number}: {unknown_words(unknown, 'the model')}"
        for number, text in lines
        if (unknown := sorted({word for word in ready[text].split() if word not in lexicon.index}))
    ]
    if faults:
        raise InputError(listing(name, faults))
    sentences = {tuple(text.split()) for text in ready.values()} - {()}
    if not sentences:
        raise InputError(f"{name}: holds no phrases; write one on each line")
    warn_of_guesses(guesses_of(lexicon, (word for each in sentences for word in each)))
    numbered = sorted(tuple(lexicon.index[word] for word in each) for each in sentences)
    return replace(first_pass, grammar=Grammar.of_sentences(numbered))


def _warn(words: set[str], fate: str) -> None:
    if words:
        log.warning(f"{len(words):,} of the words {fate}: {some(sorted(words))}")
