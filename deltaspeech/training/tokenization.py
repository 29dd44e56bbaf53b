"""Tokenizing the transcripts of a run, by rules that follow from its training set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.language.letters import is_unspaced, split_characters
from deltaspeech.language.lexicon import Entries, noises_of
from deltaspeech.language.ngrams import NGrams
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.training.settings import Settings

_MAX_MEAN_LABEL_LENGTH = 10  # characters
_MIN_COVERAGE_GAIN = 0.1  # of new text, for characters to replace labels


def get_reading_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings on which a run's transcripts, lexicon and language model depend."""
    names = "normalize_text", "language", "split_characters", "skip_bad"
    values = {name: getattr(settings, name) for name in names}
    return values | {"grammar": "word" if settings.grammar == "word" else None}


def tokenize_transcripts(
    texts: Sequence[str],
    entries: Entries | None,
    ngrams: NGrams | None,
    settings: Settings,
    train: Corpus | None,
) -> dict[str, str]:
    """Map each of `texts` to its words, joined by spaces.

    `train` is the tokenized training set, or None if `texts` are the training transcripts.
    """
    tokenizer = Tokenizer(settings.normalize_text, settings.language)
    if entries is not None:
        noises = noises_of(entries)
        tokenizer = replace(tokenizer, vocabulary=entries, is_closed=True, noises=noises)
    elif ngrams is not None:
        tokenizer = replace(tokenizer, vocabulary=ngrams.vocabulary)
    tokenized = {text: tokenizer.tokenize(text) for text in set(texts)}
    if entries is not None or all(map(str.isascii, tokenized.values())):
        return tokenized

    if train is None:
        word_counts = Counter(word for text in texts for word in tokenized[text].split())
    else:
        word_counts = Counter(word for utterance in train for word in utterance.words)
    use_characters = settings.split_characters
    if use_characters is None and settings.normalize_text and settings.grammar != "word":
        use_characters = ngrams is None and _needs_characters(word_counts)
    if use_characters:
        return {text: " ".join(split_characters(s.split())) for text, s in tokenized.items()}
    if not settings.normalize_text:
        return tokenized
    # The training set's words now serve as the vocabulary, as they will in the trained model.
    tokenizer = Tokenizer(normalize=False, vocabulary=word_counts)
    return {text: tokenizer.tokenize(words) for text, words in tokenized.items()}


def _needs_characters(word_counts: Counter[str]) -> bool:
    """Return whether the words in scripts without spaces are sentences, as opposed to labels.

    Sentences are long, or recur much less than their characters do.
    """
    unspaced_counts = Counter({w: count for w, count in word_counts.items() if is_unspaced(w)})
    if not unspaced_counts:
        return False
    spellings = [split_characters([word]) for word in unspaced_counts.elements()]
    # A character that recurs only within one word, as in 谢谢, is no evidence of reuse.
    character_counts = Counter(character for spelling in spellings for character in set(spelling))
    mean_length = sum(map(len, spellings)) / len(spellings)
    coverage_gain = _estimate_coverage(character_counts) - _estimate_coverage(unspaced_counts)
    return mean_length > _MAX_MEAN_LABEL_LENGTH or coverage_gain > _MIN_COVERAGE_GAIN


def _estimate_coverage(counts: Counter[str]) -> float:
    """Return the Good-Turing probability that the next token is one of those in `counts`."""
    return 1 - sum(count == 1 for count in counts.values()) / counts.total()
