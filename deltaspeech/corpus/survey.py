"""What was inferred about a corpus, for the user to check before training on it."""

import os
from collections import Counter
from collections.abc import Iterator
from statistics import median

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.duplicates import copies
from deltaspeech.corpus.path_labels import WORD_FOLDERS
from deltaspeech.corpus.problems import some

_SHOWN = 12
_RARE = 3  # occurrences; fewer cannot give a word a model of its own


def describe(corpus: Corpus) -> str:
    """Summarise the layout, words and speakers, and then whatever looks like a mistake."""
    words = Counter(word for each in corpus for word in each.words)
    speakers = Counter(each.speaker for each in corpus if each.speaker is not None)
    layout = f" ({corpus.layout})" if corpus.layout else ""
    lines = [
        f"{corpus.name or 'corpus'}: {_count(len(corpus), 'utterance')}{layout}",
        f"{_count(len(words), 'word')}, {words.total():,} in all: {_commonest(words)}"
        if words
        else "no transcripts",
        f"{_count(len(speakers), 'speaker')}: {_commonest(speakers)}"
        if speakers
        else "no speaker labels",
        *(f"check: {doubt}" for doubt in _doubts(corpus, words, speakers)),
    ]
    return "\n  ".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in s) for s in lines)


def _doubts(corpus: Corpus, words: Counter[str], speakers: Counter[str]) -> Iterator[str]:
    if corpus.layout == WORD_FOLDERS and len(words) == 1:
        yield (
            "the only folder's name was taken as the only word, so a model could say nothing else; "
            "if the words are in the files' names, say where, as in --pattern '{text}_*.wav'"
        )
    elif corpus.layout == WORD_FOLDERS:
        yield (
            "folder names were taken as words; if they are speakers, say where the words are, "
            "as in --pattern '{speaker}/{text}_*.wav'"
        )
    if words and (bare := [each.id for each in corpus if each.text is None]):
        yield f"no transcript for {_count(len(bare), 'utterance')}: {some(bare)}"
    if speakers and (nameless := [each.id for each in corpus if each.speaker is None]):
        yield f"no speaker for {_count(len(nameless), 'utterance')}: {some(nameless)}"
    for kind, counts in ("word", words), ("speaker", speakers):
        least = max(_RARE if kind == "word" else 0, median(counts.values() or [0]) / 10)
        if rare := [f"{name} ({n})" for name, n in counts.most_common()[::-1] if n < least]:
            yield f"{_count(len(rare), f'rare {kind}')}: {some(rare, _SHOWN)}"
    if missing := sorted(str(p) for p in {each.path for each in corpus} if not os.path.exists(p)):
        yield f"{_count(len(missing), 'missing file')}: {some(missing)}"
    groups = ([corpus[n] for n in group] for group in copies(corpus))
    repeated = [
        " = ".join(each.id for each in group[:3])
        + (" = ..." if group[3:] else "")
        + (" (transcripts differ)" if len({each.words for each in group}) > 1 else "")
        for group in groups
        if len(group) > 1
    ]
    if repeated:
        yield f"{_count(len(repeated), 'duplicated recording')}: {some(repeated)}"
    if corpus.strays:
        yield f"{_count(len(corpus.strays), 'stray file')} left out: {some(corpus.strays)}"


def _commonest(counts: Counter[str]) -> str:
    return some([f"{name} ({count:,})" for name, count in counts.most_common()], _SHOWN)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
