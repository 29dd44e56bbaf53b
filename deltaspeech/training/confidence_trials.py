"""Recognising clips whose transcripts are known, to learn what a confidence should be.

Each clip is recognised as it is, and again as an impostor, with its words removed from the model.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from deltaspeech.acoustic.emissions.diagonal import owners
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.language.grammar import NGramGrammar
from deltaspeech.recognizer.confidence import TERM_COUNT
from deltaspeech.recognizer.decoding import spoken
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass
from deltaspeech.recognizer.transcriber import Transcriber

TRIAL = np.dtype(
    [
        ("terms", "f8", TERM_COUNT),
        ("is_pooled", "?"),
        ("is_impostor", "?"),
        ("is_accepted", "?"),  # by the search, against the background
        ("is_correct", "?"),
    ]
)


def run_trials(adapted: AdaptedClips, transcriber: Transcriber) -> np.ndarray:
    """Return the `TRIAL` records of some clips, and of impostors that are made from them.

    A group that is adapted together loses the words of its first clip. A language model that is
    consulted during the search cannot lose words, so it has no such impostors.
    """
    first_pass, clips = transcriber.first_pass, adapted.clips
    trials = [_decode_trials(adapted, transcriber, frozenset())]
    if isinstance(first_pass.grammar, NGramGrammar):
        return trials[0]
    removed_by_group: dict[int, frozenset[str]] = {}
    for group, utterance in zip(clips.group.tolist(), clips.utterances):
        removed_by_group.setdefault(group, frozenset(spoken(utterance, first_pass.lexicon)))
    for removed in dict.fromkeys(filter(None, removed_by_group.values())):
        indices = [i for i, group in enumerate(clips.group) if removed_by_group[group] == removed]
        reduced = remove_words(first_pass, removed)
        model = reduced.hmm if transcriber.model is first_pass.hmm else transcriber.model
        impostors = _decode_trials(
            reduced.adapt(clips.take(indices)),
            replace(transcriber, first_pass=reduced, model=model),
            removed,
        )
        trials.append(impostors[impostors["is_impostor"]])
    return np.concatenate(trials)


def remove_words(first_pass: FirstPass, words: Collection[str]) -> FirstPass:
    """Return a first pass that does not know `words`, as if they had never been trained.

    Where words are the units, their Gaussians get a weight of zero, so that the background model
    and the confidence cannot use them either.
    """
    lexicon, graphs = first_pass.lexicon, first_pass.decoding_graphs
    reduced = replace(first_pass)
    if lexicon.kind == "words":
        is_removed = np.isin(lexicon.units, list(words))[first_pass.tying.state_unit]
        unadapted = first_pass.unadapted and _remove_states(first_pass.unadapted, is_removed)
        reduced = replace(
            reduced, hmm=_remove_states(first_pass.hmm, is_removed), unadapted=unadapted
        )
    labels = [lexicon.index[word] for word in words if word in lexicon.index]
    weights = np.where(np.isin(graphs.arcs.label, labels), -np.inf, graphs.arcs.grammar)
    return reduced.with_decoding_graphs(replace(graphs, arcs=graphs.arcs._replace(grammar=weights)))


def _remove_states(hmm: HMM, is_removed: np.ndarray) -> HMM:
    weights = hmm.mixtures.weights * ~is_removed[owners(hmm.mixtures.first)]
    return replace(hmm, mixtures=replace(hmm.mixtures, weights=weights))


def _decode_trials(
    adapted: AdaptedClips, transcriber: Transcriber, removed: frozenset[str]
) -> np.ndarray:
    """Return a trial for each clip. It is an impostor if it has no words other than `removed`."""
    clips = adapted.clips
    decoded = transcriber.decode(adapted)
    trials = np.zeros(len(clips.utterances), TRIAL)
    trials["is_pooled"] = np.bincount(clips.group)[clips.group] > 1
    for index, (result, evidence) in enumerate(transcriber.collect_evidence(decoded)):
        reference = spoken(clips.utterances[index], transcriber.first_pass.lexicon)
        trial = trials[index]
        trial["is_impostor"] = removed.issuperset(reference) and (bool(reference) or not removed)
        if evidence and result.text:
            trial["terms"] = evidence.compute_terms()
            trial["is_accepted"] = decoded.is_accepted(index)
            trial["is_correct"] = tuple(result.text.split()) == reference
    return trials
