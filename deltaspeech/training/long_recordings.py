"""Cutting long training recordings into passages, with models that are trained on the way.

A rough model cuts a sample of the corpus. Monophones trained on those passages cut every
recording. Training proper then sees only short utterances.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import Measured, measure
from deltaspeech.corpus.problems import listing
from deltaspeech.errors import InputError
from deltaspeech.frontend.normalize import PRIOR_FRAMES, Normalizer, group_moments
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.gaussian.windows import Windows
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.recognizer.aligner import moved
from deltaspeech.recognizer.clips import read_clips
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.passages import (
    LONGEST_CLIP,
    Passages,
    cut_utterances,
    normalized_apart,
    read_stretches,
)
from deltaspeech.recognizer.recordings import LONGEST_RECORDING
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Workers
from deltaspeech.training.cache import Unkeyed
from deltaspeech.training.flat_start import FlatStartOptions, flat_start
from deltaspeech.training.front_end import choose_front_end
from deltaspeech.training.job import Job
from deltaspeech.training.rough_start import MOST_FRAMES, Recording, rough_start
from deltaspeech.training.settings import Settings
from deltaspeech.training.vocabulary import choose_lexicon
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.options import ALIGNING

_FEWEST_WORDS = 10  # a long clip with fewer, such as one of background noise, is trained whole
_ROUGH_SECONDS, _SAMPLE_SECONDS = 600.0, 1200.0  # for the rough model, and for the monophones
_LEAST_KEPT = 0.5  # of the words; with fewer, the flat start has failed or the texts are wrong

# By id, each passage's id, text, start and end; and a message for each place that was left out.
_Cuts = tuple[dict[str, list[tuple[str, str | None, float, float | None]]], list[str]]


def in_passages(corpus: Corpus, job: Job) -> Corpus:
    """The corpus with each long recording replaced by the passages where its words are spoken."""
    measured, problems = job.measure(corpus)
    refused = {each.id for each in problems}
    measured += measure((each for each in corpus if each.id in refused), LONGEST_RECORDING)[0]
    if not (n_long := sum(map(_is_long, measured))):
        return corpus
    settings = job.settings
    passages, messages = job.cache.stored(
        f"Cutting {n_long} long recording{'s' * (n_long > 1)} into passages", _cut, corpus,
        choose_front_end(measured, settings.mel, settings.sample_rate),
        choose_lexicon(corpus, job.entries, settings), settings.seed, Unkeyed(measured),
        Unkeyed(job.workers),
    ).get()  # fmt: skip
    if messages:
        log.warning("%s", listing("left out of training", messages))
    utterances = (
        replace(each, id=name, text=text, start=start, end=end)
        for each in corpus
        for name, text, start, end in passages.get(
            each.id, [(each.id, each.text, each.start, each.end)]
        )
    )
    return Corpus(utterances, corpus.name, corpus.layout, corpus.strays)


def _is_long(item: Measured) -> bool:
    return item.seconds > LONGEST_CLIP and len(item.utterance.words) >= _FEWEST_WORDS


def _cut(
    corpus: Corpus, front_end: FrontEnd, lexicon: Lexicon, seed: int, measured: list[Measured],
    workers: Workers,
) -> _Cuts:  # fmt: skip
    """Cut the long recordings. One that cannot be read stays whole, to be reported later."""
    rng = np.random.default_rng(seed)
    options = FlatStartOptions.of(Settings(context=False, seed=seed))
    mixed = [measured[n] for n in rng.permutation(len(measured)) if measured[n].utterance.words]
    long, clips = list(filter(_is_long, mixed)), [e for e in mixed if e.seconds <= LONGEST_CLIP]
    clips = _first(clips, _ROUGH_SECONDS / 2)
    sample = _first(long, _ROUGH_SECONDS, MOST_FRAMES * front_end.hop)
    if (first_pass := _rough(sample + clips, front_end, lexicon)) is None:
        return {}, []
    cut = cut_utterances(_first(long, _SAMPLE_SECONDS), first_pass, workers)[0]
    parts = measure(clip for each in cut.values() for clip in each.clips)[0]
    if parts:
        chosen = _first([parts[n] for n in rng.permutation(len(parts))], _SAMPLE_SECONDS)
        read = read_clips(chosen + clips, front_end, False, workers)[0]
        first_pass = flat_start(read, front_end, lexicon, options, False)[0]
    cut = cut_utterances(long, first_pass, workers)[0]
    _check_kept(cut, corpus)
    messages = [
        f"{each.source}: {place.start:.2f} to {place.end:.2f} s: {str(place)[:100]}"
        for each in corpus
        if each.id in cut
        for place in moved(cut[each.id].mismatches, each.start)
    ]
    return {n: [(e.id, e.text, e.start, e.end) for e in cut[n].clips] for n in cut}, messages


def _first(items: Sequence[Measured], seconds: float, each: float = np.inf) -> list[Measured]:
    """Take items until they fill `seconds`. None counts for more than `each` seconds."""
    totals = np.cumsum([min(item.seconds, each) for item in items])
    return list(items[: int(np.searchsorted(totals, seconds)) + 1])


def _rough(items: Sequence[Measured], front_end: FrontEnd, lexicon: Lexicon) -> FirstPass | None:
    """A first pass that is fit only for finding passages, or None if there is no sound to read."""
    read = []
    for item in items:
        with suppress(InputError):
            if stretches := read_stretches(item, front_end, Path.cwd()):
                read.append(([lexicon.index[word] for word in item.utterance.words], stretches))
    if not read:
        return None
    moments = sum(
        group_moments(Ragged.of([each.statics]), each.active, np.zeros(1, int))[0]
        for _, stretches in read
        for each in stretches
    )
    normalizer, windows = Normalizer.of(np.asarray(moments), PRIOR_FRAMES), Windows.kaldi()
    recordings = [
        Recording(
            windows.apply_each(normalized_apart(stretches, normalizer)).values,
            np.concatenate([each.active for each in stretches]),
            lexicon.pronunciations.take(lexicon.first[words]),
        )
        for words, stretches in read
    ]
    tying, hmm = rough_start(recordings, windows, len(lexicon.units))
    return FirstPass(
        front_end, normalizer, lexicon, Grammar.of_transcripts([[]]), Settings.pause, tying,
        np.full(tying.first[-1], 0.5), hmm, None, 1, Weights(), ALIGNING,
    )  # fmt: skip


def _check_kept(cut: dict[str, Passages], corpus: Corpus) -> None:
    kept = sum(len(clip.words) for each in cut.values() for clip in each.clips)
    kept += sum(len(each.words) for each in corpus if each.id not in cut)
    if kept < _LEAST_KEPT * (total := sum(len(each.words) for each in corpus)):
        raise InputError(
            f"{corpus.name or 'the corpus'}: only {kept:,} of the {total:,} words were found in "
            "the long recordings; check the transcripts, or add some minutes of short clips"
        )
