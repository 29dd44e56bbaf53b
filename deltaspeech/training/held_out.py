"""Development data that is cut from a training set, and the alignments of its two parts."""

from dataclasses import replace

import numpy as np

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.split import hold_out
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.decoding import align_clips
from deltaspeech.recognizer.first_pass import FirstPass, TranscribedBatch
from deltaspeech.runtime.shards import Shards
from deltaspeech.training.cache import Stage
from deltaspeech.training.job import Job

Aligned = Shards[TranscribedBatch]

_MOST_UTTERANCES = 400


def hold_out_development(corpus: Corpus, job: Job) -> tuple[Corpus, Corpus]:
    """The rest of a training set, and the part of it that stands in for a development set."""
    fraction = min(job.settings.dev_fraction, _MOST_UTTERANCES / len(corpus))
    return hold_out(corpus, fraction, job.settings.seed)


def with_development(
    corpus: Corpus, aligned: Stage[Aligned], dev: Corpus | None, aligner: Stage[FirstPass],
    lexicon: Lexicon, front_end: FrontEnd | Stage[FrontEnd], adapts: bool, job: Job,
) -> tuple[Stage[Aligned], Stage[Aligned]]:  # fmt: skip
    """What to train on, and what to validate on: what `lexicon` can spell of `dev`, if anything.

    Otherwise a part of the training set is taken from the model, and validated on.
    """
    lexicon = lexicon.including(sorted({word for each in dev or () for word in each.words}))
    if dev and (spelt := dev.filter(lambda each: lexicon.index.keys() >= set(each.words))):
        clips = job.read(spelt, front_end, adapts).item(0)
        return aligned, job.cache.shared(_aligned_with, clips, aligner, lexicon)
    rest, held = hold_out_development(corpus, job)
    return job.cache.shared(part_of, aligned, rest), job.cache.shared(part_of, aligned, held)


def _aligned_with(clips: Shards[Clips], aligner: FirstPass, lexicon: Lexicon) -> Aligned:
    return clips.derive(align_clips, replace(aligner, lexicon=lexicon))


def part_of(aligned: Aligned, part: Corpus) -> Aligned:
    """The shards with only these utterances and their copies. A shard with none is dropped."""
    ids = {each.id for each in part}
    handles = [handle for handle, has in zip(aligned.handles, aligned.map(_has_any, ids)) if has]
    return Shards(aligned.workers, handles).derive(_only, ids)


def _has_any(batch: TranscribedBatch, ids: set[str]) -> bool:
    return any(each.id in ids for each in batch.utterances)


def _only(batch: TranscribedBatch, ids: set[str]) -> TranscribedBatch:
    kept = np.flatnonzero([each.id in ids for each in batch.utterances])
    paths = batch.paths.take(np.flatnonzero(np.isin(batch.paths.utterance, kept)))
    return TranscribedBatch(
        **vars(batch.take(kept)),
        paths=replace(paths, utterance=np.searchsorted(kept, paths.utterance)),
        utterances=tuple(batch.utterances[u] for u in kept),
    )
