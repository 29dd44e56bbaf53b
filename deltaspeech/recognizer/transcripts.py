"""Making transcripts ready for a trained first pass, so that it can spell their words."""

from collections.abc import Iterable
from dataclasses import replace

from deltaspeech.errors import InputError
from deltaspeech.language.extension import (
    Dictionary,
    guesses_of,
    read_entries,
    warn_of_guesses,
    with_entries,
    with_guesses,
)
from deltaspeech.language.lexicon import Lexicon, noises_of, unknown_words
from deltaspeech.language.numerals import check_language
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.recognizer.first_pass import FirstPass


def get_tokenizer(lexicon: Lexicon, normalize: bool) -> Tokenizer:
    """Return the tokenizer that a model with this `lexicon` was trained with."""
    is_closed = lexicon.kind != "letters"
    return Tokenizer(normalize, lexicon.language, lexicon.text_version, lexicon.index, is_closed)


def prepare_transcripts(
    first_pass: FirstPass,
    normalize: bool,
    texts: Iterable[str],
    dictionary: Dictionary | None = None,
    language: str | None = None,
) -> tuple[FirstPass, dict[str, str], Tokenizer]:
    """Tokenize `texts` as in training, and add the words that can be pronounced to the lexicon.

    `normalize` says whether the training transcripts were normalised. `dictionary` and `language`
    override the model's own. Return the extended first pass, each text's words joined by spaces,
    and the tokenizer.
    """
    lexicon = first_pass.lexicon
    tokenizer = get_tokenizer(lexicon, normalize)
    if language is not None:
        check_language(language)
        tokenizer = replace(tokenizer, language=language)
    entries = {} if dictionary is None else read_entries(dictionary, tokenizer.normalize_word)
    lexicon = with_entries(lexicon, {noise: entries[noise] for noise in noises_of(entries)}, ())
    vocabulary = lexicon.index.keys() | entries.keys()
    tokenizer = replace(tokenizer, vocabulary=vocabulary, noises=lexicon.index)
    ready = {text: tokenizer.tokenize(text) for text in set(texts)}
    words = sorted({word for text in ready.values() for word in text.split()})
    lexicon = with_guesses(with_entries(lexicon, entries, words), words)
    return replace(first_pass, lexicon=lexicon), ready, tokenizer


def prepare_text(first_pass: FirstPass, normalize: bool, text: str) -> tuple[FirstPass, str]:
    """`prepare_transcripts` for one text, every word of which must have a pronunciation."""
    first_pass, ready, _ = prepare_transcripts(first_pass, normalize, [text])
    words = ready[text].split()
    if unknown := sorted(set(words) - first_pass.lexicon.index.keys()):
        raise InputError(f"text: {unknown_words(unknown, 'the model')}")
    warn_of_guesses(guesses_of(first_pass.lexicon, words))
    return first_pass, ready[text]
