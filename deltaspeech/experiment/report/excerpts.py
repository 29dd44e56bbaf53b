"""The few test utterances that a report looks at closely, kept as the systems heard them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.controls import DYNAMIC
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.experiment.evaluation import Evaluation, Outcome, transcribed
from deltaspeech.language.edits import count_errors
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.decoding import spoken
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards
from deltaspeech.training.cache import digest
from deltaspeech.trellis.graphs import Paths

MOST_FRAMES = 3000  # a longer utterance is not searched again, and only its start is used
_EXAMPLES = 4
_OTHER_DYNAMIC = "trajectory+full", "lds", "arhmm", "combined"
_SAMPLE_VALUES = 100_000  # frames times statics, over all folds, for the residuals
_FRAMES_PER_WORD = 40  # where no system has aligned the utterance

Texts = Mapping[str, Sequence[str]]


class Reason(NamedTuple):
    """Why an utterance is shown, and the systems that it sets against each other."""

    text: str
    systems: tuple[str, ...]


@dataclass(frozen=True)
class Excerpt:
    """Some utterances of one fold's test set, with their adapted statics."""

    first_pass: FirstPass
    adapted: AdaptedClips
    examples: Sequence[str]  # ids
    sample: Sequence[str]  # drawn at random

    @cached_property
    def index(self) -> dict[str, int]:
        return {each.id: u for u, each in enumerate(self.adapted.clips.utterances)}

    @cached_property
    def aligned(self) -> tuple[FirstPass, dict[str, Paths]]:
        """The first pass with the transcripts' words, and its path for each that it can spell."""
        first_pass, batch, known = transcribed(self.adapted, self.first_pass)
        paths, ids = first_pass.aligner.n_best(batch, 1), list(self.index)
        rows = enumerate(paths.utterance)
        return first_pass, {ids[u]: paths.take(np.array([p])) for p, u in rows if known[u]}

    def alone(self, name: str, frames: int | None = None) -> AdaptedClips:
        """Return one utterance as a batch of its own, cut to so many frames."""
        u, clips = self.index[name], self.adapted.clips
        statics, times = self.adapted.statics[u][:frames], clips.times[u][:frames]
        return _as_adapted([clips.utterances[u]], [statics], [times])


def contrasted(systems: Collection[str]) -> str | None:
    """The system with Z(s) that the examples set against the HMM."""
    return next((s for s in ("trajectory", "trajectory+mmi", "hmm+z") if s in systems), None)


def choose_examples(
    ids: Sequence[str], references: Texts, hypotheses: Mapping[str, Texts]
) -> dict[str, Reason]:
    """Return ids, each with why it is shown. Within each kind of reason, `ids` gives the order.

    Each dynamic system in turn shows a win over its control and a loss. Other disagreements follow.
    """
    rival = contrasted(hypotheses)
    dynamic = [each for each in (rival, *_OTHER_DYNAMIC) if each and each in hypotheses]
    pairs = [(each, DYNAMIC[each]) for each in dynamic if DYNAMIC[each] in hypotheses]
    usual = ("hmm", rival) if rival else ("hmm",)
    turns: dict[Reason, list[str]] = {
        Reason(f"{system} does {way} than {control}", (control, system)): []
        for system, control in pairs
        for way in ("better", "worse")
    }
    others: list[list[tuple[str, Reason]]] = [[], [], []]
    for name in ids:
        said = {system: tuple(found.get(name, ())) for system, found in hypotheses.items()}
        errors = {words: count_errors(references[name], words) for words in said.values()}
        for (system, control), win, loss in zip(pairs, list(turns)[::2], list(turns)[1::2]):
            if gap := errors[said[system]] - errors[said[control]]:
                turns[win if gap < 0 else loss].append(name)
        if len(voices := one_per_answer(said)) > 1:
            others[0].append((name, Reason("the systems disagree", tuple(voices[:2]))))
        elif any(errors.values()):
            others[1].append((name, Reason("no system gets it right", usual)))
        else:
            others[2].append((name, Reason("no errors", usual)))
    chosen: dict[str, Reason] = {}
    for reason, names in [*turns.items()] * _EXAMPLES:
        if fresh := next((name for name in names if name not in chosen), None):
            chosen[fresh] = reason
    for name, reason in others[0] + others[1] + others[2][:2]:
        chosen.setdefault(name, reason)
    return dict(list(chosen.items())[:_EXAMPLES])


def one_per_answer(said: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the first system to give each different answer."""
    first: dict[tuple[str, ...], str] = {}
    for system, words in said.items():
        first.setdefault(tuple(words), system)
    return list(first.values())


def excerpt_of(
    evaluation: Evaluation, outcomes: Mapping[str, Outcome], folds: int
) -> Excerpt | None:
    """Keep the examples and a random sample, or return None if nothing was decoded.

    Long utterances serve only where there are no others.
    """
    training, by_id = evaluation.training, {each.id: each for each in evaluation.test}
    first_pass, job = training.first_pass.get(), evaluation.job
    split = first_pass.split_tokens
    hypotheses = {
        system: {name: split(words) for name, words in outcome.hypotheses.items()}
        for system, outcome in outcomes.items()
    }
    references = {name: split(spoken(each, first_pass.lexicon)) for name, each in by_id.items()}
    counted = {name: int(n) for o in outcomes.values() for name, (_, n) in o.densities.items()}
    frames = {
        name: counted.get(name, _FRAMES_PER_WORD * len(references[name]))
        for name in shuffled(by_id, job.settings.seed)
        if any(name in found for found in hypotheses.values())
    }
    if not frames:
        return None
    ids = [name for name, n in frames.items() if n <= MOST_FRAMES]
    ids = ids or [min(frames, key=lambda name: frames[name])]
    size = first_pass.hmm.mixtures.means.shape[1] // len(first_pass.hmm.windows)
    spent = np.cumsum([frames[name] * size * folds for name in ids])
    sample = ids[: np.searchsorted(spent, _SAMPLE_VALUES) + 1]
    # An example is searched again, and repeats the test's scores only if the test did not cut it.
    segments = evaluation.segments.item(0)
    uncut = set(job.cache.stored("Finding examples for the report", _find_uncut, segments).get())
    candidates = [name for name in ids if name in uncut] or ids
    examples = list(choose_examples(candidates, references, hypotheses))
    wanted = sorted({*sample, *examples})

    title = "Keeping some utterances for the report"
    exact = sorted(uncut.intersection(examples))
    kept = job.cache.stored(title, _gather, evaluation.adapted, wanted, segments, exact).get()
    statics, times = zip(*(kept[name] for name in wanted))
    adapted = _as_adapted([by_id[name] for name in wanted], statics, times)
    return Excerpt(first_pass, adapted, examples, sample)


def shuffled(ids: Collection[str], seed: int) -> list[str]:
    """Shuffle ids, in an order that does not depend on which other ids there are."""
    return sorted(ids, key=lambda name: digest(seed, name))


def cut(paths: Paths) -> Paths:
    """One path's first frames, as the path of a lone utterance."""
    states, labels = (Ragged.of([each[0][:MOST_FRAMES]]) for each in (paths.states, paths.labels))
    return replace(paths, utterance=np.zeros(1, np.int64), states=states, labels=labels)


def _find_uncut(segments: Shards[AdaptedClips]) -> list[str]:
    counts = Counter(name for part in segments.map(_list_ids) for name in part)
    return [name for name, count in counts.items() if count == 1]


def _list_ids(adapted: AdaptedClips) -> list[str]:
    return [utterance.id for utterance in adapted.clips.utterances]


def _gather(
    adapted: Shards[AdaptedClips],
    ids: Sequence[str],
    segments: Shards[AdaptedClips],
    segment_ids: Sequence[str],
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the statics and times of `ids`, which for `segment_ids` come from `segments`."""
    parts = chain(adapted.map(_pick, set(ids)), segments.map(_pick, set(segment_ids)))
    return {name: pair for part in parts for name, pair in part.items()}


def _pick(adapted: AdaptedClips, wanted: set[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rows = zip(adapted.clips.utterances, adapted.statics, adapted.clips.times)
    return {each.id: (own.copy(), times.copy()) for each, own, times in rows if each.id in wanted}


def _as_adapted(
    utterances: Sequence[Utterance], statics: Sequence[np.ndarray], times: Sequence[np.ndarray]
) -> AdaptedClips:
    frames = Ragged.of(statics)
    active, group = np.ones(len(frames.values), bool), np.arange(len(utterances))
    return AdaptedClips(
        Clips(tuple(utterances), frames, Ragged.of(times), active, group), frames, None
    )
