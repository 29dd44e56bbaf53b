"""Steps that run a first pass over shards of clips, and score its paths against transcripts."""

import numpy as np

from deltaspeech.corpus.utterance import Utterance
from deltaspeech.language.edits import count_errors
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.first_pass import (
    AdaptedClips,
    FirstPass,
    SearchedClips,
    TranscribedBatch,
)
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.graphs import Paths


def adapt_shards(clips: Shards[Clips], first_pass: FirstPass) -> Shards[AdaptedClips]:
    return clips.derive(_adapt, first_pass)


def _adapt(clips: Clips, first_pass: FirstPass) -> AdaptedClips:
    return first_pass.adapt(clips)


def search_shards(adapted: Shards[AdaptedClips], first_pass: FirstPass) -> Shards[AdaptedClips]:
    """Make the first pass's lattices once, for all the path models that will search them."""
    return adapted.derive(_search, first_pass)


def _search(adapted: AdaptedClips, first_pass: FirstPass) -> SearchedClips:
    margin = first_pass.search.margin * first_pass.weights.scale
    found = first_pass.decoder.lattices(first_pass.free(adapted), margin)
    return SearchedClips(adapted.clips, adapted.statics, adapted.paths, found)


def align_clips(clips: Clips, first_pass: FirstPass) -> TranscribedBatch:
    return first_pass.align(clips)


def spoken(utterance: Utterance, lexicon: Lexicon) -> tuple[str, ...]:
    """The words of a transcript that a recogniser is expected to report."""
    return tuple(filter(lexicon.is_spoken, utterance.words))


def path_errors(clips: Clips, first_pass: FirstPass, paths: Paths) -> np.ndarray:
    """The token errors of each path, against its utterance's transcript."""
    split = first_pass.split_tokens
    references = [split(spoken(utterance, first_pass.lexicon)) for utterance in clips.utterances]
    pairs = enumerate(paths.utterance)
    return np.array(
        [count_errors(references[u], split(first_pass.words(paths, p))) for p, u in pairs], np.int64
    )
