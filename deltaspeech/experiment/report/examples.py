"""One test utterance in detail: its paths, and its candidates' scores as they were in the test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.protocol import Model
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.experiment.evaluation import Outcome, transcribed
from deltaspeech.experiment.nbest import records
from deltaspeech.experiment.report.excerpts import (
    MOST_FRAMES,
    Excerpt,
    Reason,
    contrasted,
    cut,
    one_per_answer,
)
from deltaspeech.plots.clips import widened, with_means_of
from deltaspeech.recognizer.explaining import explanations
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass
from deltaspeech.recognizer.results import Explanation
from deltaspeech.recognizer.segments import Segment
from deltaspeech.trellis.graphs import Paths

_BEST = 3  # candidates shown for each system, besides the transcript and the other's choice
_MOST_TIERS = 4  # of systems


class Candidate(NamedTuple):
    explanation: Explanation  # under the Gaussians of the system that ranked it
    total: float  # what it was ranked by, with transitions, grammar and mixture weights
    tested: bool  # or else pruned in the test, and shown because the choice had no rival


@dataclass(frozen=True)
class Example:
    utterance: Utterance
    reason: str
    first_pass: FirstPass
    path: Explanation  # the transcript's if it has one, with the HMM's stepwise means
    trajectory: str  # the system whose mean trajectory `path` has
    tiers: Mapping[str, Sequence[Segment]]  # the words of `path`, and of each different answer
    candidates: Mapping[str, Sequence[Candidate]]  # per system, best first; none if it is long
    listed: Mapping[str, Sequence[Mapping[str, Any]]]  # from the N-best lists, for other systems

    @property
    def hop(self) -> float:
        return self.first_pass.front_end.hop


def example_of(
    excerpt: Excerpt, name: str, reason: Reason, reference: Sequence[str],
    outcomes: Mapping[str, Outcome],
) -> Example | None:  # fmt: skip
    """Look into one utterance, or return None if the first pass finds no path through it.

    `outcomes` are those of the excerpt's fold.
    """
    first_pass, adapted, rival = excerpt.first_pass, excerpt.alone(name), contrasted(outcomes)
    model: Model = first_pass.hmm
    searchers = {"hmm": (model, first_pass.weights)}
    if rival and (recognizer := outcomes[rival].recognizer):
        model = recognizer.model
        searchers[rival] = model, recognizer.weights
    searchers = {system: searchers[system] for system in reason.systems if system in searchers}
    said = {system: tuple(own.hypotheses.get(name, ())) for system, own in outcomes.items()}
    batch, candidates = first_pass.free(adapted), {}
    contrast = {system: said[system] for system in reason.systems if system in said}
    split = first_pass.split_tokens
    required_texts = [*map(split, contrast.values()), tuple(reference)]
    short = len(adapted.statics.values) <= MOST_FRAMES
    for system, (own, weights) in searchers.items() if short else ():
        paths = own.candidates(batch, first_pass.decoder, weights, first_pass.search.candidates)
        distinct = first_pass.distinct(paths)
        shown = {
            *sorted(distinct.values())[:_BEST],
            *(path for words, path in distinct.items() if split(words) in required_texts),
        }
        if shown:
            paths = paths.take(np.array(sorted(shown)))
            if len(paths) == 1 and len(rivals := _rivals(first_pass, batch, paths)):
                paths += replace(rivals, acoustic=own.path_scores(batch.statics, rivals))
            found = explanations(first_pass, own, adapted.clips, batch, paths)
            tested = [p < len(shown) for p in range(len(paths))]
            candidates[system] = list(map(Candidate, found, paths.total(weights).tolist(), tested))

    speller, aligned = excerpt.aligned
    best = aligned[name] if name in aligned else first_pass.decoder.n_best(batch, 1)
    if not len(best):
        return None
    start = excerpt.alone(name, MOST_FRAMES)
    speller = speller if name in aligned else first_pass
    path = next(explanations(speller, model, start.clips, first_pass.free(start), cut(best)))
    tiers: dict[str, Sequence[Segment]] = {"said" if name in aligned else "hmm": path.words}
    for system in one_per_answer(contrast | said)[:_MOST_TIERS] if short else ():
        tiers[system] = _timed(said[system], adapted, first_pass)
    listed = {
        system: [
            each
            for each in records(outcomes[system].nbest[name])
            if each["rank"] <= _BEST or split(each["text"].split()) in required_texts
        ]
        for system in contrast
        if short and system not in searchers and name in outcomes[system].nbest
    }
    return Example(
        adapted.clips.utterances[0], reason.text, first_pass,
        with_means_of(first_pass.hmm, path), rival or "hmm+z", tiers, candidates, listed,
    )  # fmt: skip


def _timed(words: Sequence[str], adapted: AdaptedClips, first_pass: FirstPass) -> Sequence[Segment]:
    """Return the first pass's times for an answer, since systems differ in how they search."""
    utterance = replace(adapted.clips.utterances[0], text=" ".join(words))
    adapted = replace(adapted, clips=replace(adapted.clips, utterances=(utterance,)))
    speller, batch, _ = transcribed(adapted, first_pass)
    paths = speller.aligner.n_best(batch, 1)
    if not len(paths):
        return ()
    return next(explanations(speller, speller.hmm, adapted.clips, batch, paths)).words


def _rivals(first_pass: FirstPass, batch: Batch, choice: Paths) -> Paths:
    """The first pass's best paths for other words than the choice's, from a wider search."""
    wider = replace(first_pass.decoder, options=widened(first_pass.search))
    paths = wider.n_best(batch, first_pass.search.candidates)
    distinct = first_pass.distinct(paths)
    distinct.pop(first_pass.words(choice, 0), None)
    return paths.take(np.array(sorted(distinct.values())[: _BEST - 1], np.int64))
