"""Choosing the units and the grammar from the transcripts, and from the user's files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.language.extension import guesses_of, warn_of_guesses, with_guesses
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.lexicon import (
    BACKGROUND,
    SPOKEN_NOISE,
    Entries,
    Lexicon,
    noises_of,
    unknown_words,
)
from deltaspeech.language.ngrams import NGrams, estimate_bigram
from deltaspeech.training.settings import Settings

_EXAMPLES = 8  # of a word in running speech, for it to have a model of its own
_RARE_SHARE = 0.05  # of the running words may be rarer than that
_MOST_WHOLE_WORDS = 300
_MOST_NOISE = 0.5  # of the running words; with more, the dictionary is not for these transcripts
_TIE_BREAK = 1e-3  # nats, at most, against a word that is rare in the transcripts


def choose_lexicon(
    utterances: Sequence[Utterance], entries: Entries | None, settings: Settings
) -> Lexicon:
    """Build a lexicon that has every word of the transcripts."""
    return replace(_lexicon(utterances, entries, settings), language=settings.language)


def _lexicon(
    utterances: Sequence[Utterance], entries: Entries | None, settings: Settings
) -> Lexicon:
    counts = Counter(word for each in utterances for word in each.words)
    if not counts:
        raise InputError("the transcripts hold no words")
    if entries is not None:
        # A noise that no transcript holds cannot be trained, and would be heard at random.
        unheard = noises_of(entries) - counts.keys() - BACKGROUND
        entries = {
            **{word: {(word,): 1.0} for word in sorted(BACKGROUND & counts.keys())},
            **{word: ways for word, ways in entries.items() if word not in unheard},
        }
        return _pronouncing(counts, entries)
    rare = sum(count for count in counts.values() if count < _EXAMPLES) / counts.total()
    isolated = all(len(each.words) <= 1 for each in utterances)
    whole = len(counts) <= _MOST_WHOLE_WORDS and (
        isolated or len(counts) <= 20 or rare <= _RARE_SHARE
    )
    if settings.units == "words" or (settings.units is None and whole):
        return Lexicon.of_words(sorted(counts))
    return Lexicon.of_letters(sorted(counts))


def _pronouncing(counts: Counter[str], entries: Entries) -> Lexicon:
    """Give each word that the dictionary lacks a guessed pronunciation, or else spoken noise."""
    unknown = sorted(counts.keys() - entries.keys())
    if len(unknown) == len(counts):
        raise InputError(unknown_words(unknown, "the lexicon"))
    lexicon = with_guesses(Lexicon.of(entries), unknown)
    if not (noises := [word for word in unknown if word not in lexicon.index]):
        return lexicon
    if sum(counts[word] for word in noises) > _MOST_NOISE * counts.total():
        raise InputError(unknown_words(noises, "the lexicon"))
    lexicon = replace(lexicon, units=tuple(dict.fromkeys([*lexicon.units, SPOKEN_NOISE])))
    lexicon = lexicon.updated({word: {(SPOKEN_NOISE,): 1.0} for word in noises})
    return replace(lexicon, guessed=(*lexicon.guessed, *noises))


def with_predicted_words(lexicon: Lexicon, ngrams: NGrams | None) -> Lexicon:
    """Add the language model's other words, as far as the lexicon can spell them."""
    return lexicon if ngrams is None else lexicon.including(sorted(ngrams.vocabulary))


def report_guesses(lexicon: Lexicon) -> None:
    """List the training words that the dictionary lacked, with what each got."""
    warn_of_guesses(guesses_of(lexicon, lexicon.guessed))


def choose_grammar(
    utterances: Sequence[Utterance], lexicon: Lexicon, ngrams: NGrams | None, settings: Settings
) -> Grammar:
    """Use the user's language model, or one word if no transcript has more, or their bigram.

    Words that are only spoken noise all sound alike, and are left out. So are transcripts of
    background labels alone, whose states belong to the background model.
    """
    noises = {w for w, way in guesses_of(lexicon, lexicon.guessed).items() if way == SPOKEN_NOISE}
    index = {word: number for word, number in lexicon.index.items() if word not in noises}
    sentences = [each.words for each in utterances]
    sentences = [words for words in sentences if not words or set(words) - BACKGROUND] or sentences
    words = sorted({word for sentence in sentences for word in sentence} - noises)
    if ngrams is None:
        kind = settings.grammar or ("word" if max(map(len, sentences)) == 1 else "bigram")
        if kind == "word":
            return Grammar.one_of(
                [[lexicon.index[word]] for word in words] + [[]] * (() in sentences)
            )
        ngrams = NGrams.uniform(words) if kind == "loop" else estimate_bigram(sentences)
    grammar = Grammar.of_ngrams(ngrams, index)
    # Homophones that the language model cannot tell apart would be left to rounding errors.
    said = [lexicon.index[word] for sentence in sentences for word in sentence]
    rarity = np.append(1 / (1 + np.bincount(said, minlength=len(lexicon.words))), 0.0)
    return replace(grammar, weight=grammar.weight - _TIE_BREAK * rarity[grammar.word])
