"""Finding MMI competitors: the stretches where N-best sentences depart from the transcripts.

Whole sentences compete poorly: most of any two are the same, and one sentence-level posterior
would hide all but the worst confusion. So each differing stretch competes on its own, against the
reference and the other stretches that centre on the same reference word.
"""

from dataclasses import dataclass

import numpy as np

from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import NO_LABEL, Graphs, Paths, Weights
from deltaspeech.trellis.options import SearchOptions

_SEARCH = SearchOptions(beam=160.0, max_active=250, margin=7.0)  # the model knows this audio
_CONTEXT = 6  # frames on either side of a stretch


@dataclass(frozen=True)
class Competitors:
    """Segments of utterances, each with its hypotheses: the reference, then its competitors."""

    statics: Ragged  # per segment
    components: Ragged  # per hypothesis
    segment: np.ndarray  # (hypotheses,) ascending
    extra_words: np.ndarray  # (hypotheses,) beyond the reference's
    word_cost: float  # the grammar's log weight of an average word

    @property
    def references(self) -> np.ndarray:
        return np.searchsorted(self.segment, np.arange(len(self.statics)))


def find_competitors(
    batch: AlignedBatch, hmm: HMM, recognition: Graphs, weights: Weights, n: int
) -> Competitors | None:
    """Decode an aligned batch into n-best lists, and return its competitors, or None."""
    decoder = Decoder(hmm, weights, _SEARCH)
    found, truth = decoder.n_best(batch.following(recognition), n), batch.paths
    pieces: list[np.ndarray] = []
    hypotheses, segment, extra_words = [], [], []
    for u, states, labels in zip(truth.utterance, truth.states, truth.labels):
        competitors = found.take(np.flatnonzero(found.utterance == u))
        for stretches in _stretches(states, labels, competitors).values():
            low = max(min(start for start, _, _ in stretches) - _CONTEXT, 0)
            high = max(start + len(other) for start, other, _ in stretches) + _CONTEXT
            for start, other, extra in [(low, states[:0], 0), *stretches]:
                hypotheses.append(
                    np.concatenate([states[low:start], other, states[start + len(other) : high]])
                )
                segment.append(len(pieces))
                extra_words.append(extra)
            pieces.append(batch.statics[u][low:high])
    if not pieces:
        return None
    statics, owner = Ragged.of(pieces), np.array(segment)
    components = hmm.components(statics, owner, Ragged.of(hypotheses))
    word_cost = found.grammar.sum() / max(found.n_labels.sum(), 1)
    return Competitors(statics, components, owner, np.array(extra_words), float(word_cost))


def _stretches(
    states: np.ndarray, labels: np.ndarray, competitors: Paths
) -> dict[int, list[tuple[int, np.ndarray, int]]]:
    """Group by reference word the (first frame, states, extra words) of each misrecognition."""
    word_at, seen = np.cumsum(labels != NO_LABEL), set()
    by_word: dict[int, list[tuple[int, np.ndarray, int]]] = {}
    for other, other_labels in zip(competitors.states, competitors.labels):
        # Two paths are back together only when they are in the same state of the same word.
        differs = (
            (other != states)
            | (_current(other_labels) != _current(labels))
            | (other_labels != labels)
        )
        edges = np.flatnonzero(np.diff(differs, prepend=False, append=False)).tolist()
        for start, stop in zip(edges[::2], edges[1::2]):
            if (key := (start, other[start:stop].tobytes())) in seen:
                continue
            seen.add(key)
            said, meant = (
                [w for w in each[start:stop].tolist() if w != NO_LABEL]
                for each in (other_labels, labels)
            )
            if said != meant and (other[start:stop] != states[start:stop]).any():
                stretch = start, other[start:stop], len(said) - len(meant)
                by_word.setdefault(int(word_at[(start + stop) // 2]), []).append(stretch)
    return by_word


def _current(labels: np.ndarray) -> np.ndarray:
    """Return the label of the word in progress at each frame."""
    return labels[np.maximum.accumulate(np.where(labels != NO_LABEL, np.arange(len(labels)), 0))]
