"""Explaining a clip: its paths, with their Gaussians, trajectories and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.product import ProductModel
from deltaspeech.acoustic.protocol import Model
from deltaspeech.errors import InputError
from deltaspeech.gaussian.trajectory import TrajectoryScore
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.inputs import Given
from deltaspeech.recognizer.results import Explanation
from deltaspeech.recognizer.segment_batches import SegmentClips, group_segments
from deltaspeech.recognizer.segments import frame_fits, segments
from deltaspeech.recognizer.transcriber import Transcriber
from deltaspeech.runtime.blas import limit_blas_threads
from deltaspeech.trellis.graphs import Paths, Weights

_TOO_SHORT = "the audio is too short for the words"


@limit_blas_threads()
def explain_heard(transcriber: Transcriber, given: Given, n: int) -> list[Explanation]:
    """Explain up to n different texts that may be heard, best first.

    A recording of several utterances has one explanation: their best paths. If the background wins
    everywhere, the explanations are of the paths that lost to it.
    """
    first_pass, model, errors = transcriber.first_pass, transcriber.model, dict[str, str]()
    groups = list(group_segments([[(given.utterance, given.segments())]], first_pass, errors))
    if errors or not groups:
        raise InputError(errors.get(given.utterance.id, f"{given.utterance.source}: {_TOO_SHORT}"))
    decoded = transcriber.decode(first_pass.adapt(SegmentClips.from_groups(groups)))
    clips, batch, paths, ratios = decoded
    indices = [index for index in ratios if decoded.is_accepted(index)] or list(ratios)
    paths = paths.take(np.flatnonzero(np.isin(paths.utterance, indices)))
    if len(indices) > 1:
        return [_end_to_end(list(explanations(first_pass, model, clips, batch, paths.firsts())))]
    return _different(first_pass, model, clips, batch, paths, n)


@limit_blas_threads()
def explain_text(
    transcriber: Transcriber, given: Given, speller: FirstPass, text: str, n: int
) -> list[Explanation]:
    """Explain the best path that spells a text, all of whose words `speller` can pronounce."""
    clip = Clips.of([replace(given.utterance, text=text)], [given.whole()], [0])
    batch = speller.forced(transcriber.first_pass.adapt(clip))
    paths = transcriber.model.candidates(batch, speller.aligner, Weights(), n)
    return _different(speller, transcriber.model, clip, batch, paths, n)


def _different(
    first_pass: FirstPass, model: Model, clip: Clips, batch: Batch, paths: Paths, n: int
) -> list[Explanation]:
    """Explain the first path of each of the first n texts."""
    if not len(paths):
        raise InputError(f"{clip.utterances[0].source}: {_TOO_SHORT}")
    chosen = paths.take(np.array(sorted(first_pass.distinct(paths).values())[:n]))
    return list(explanations(first_pass, model, clip, batch, chosen))


def as_trajectory(first_pass: FirstPass, model: Model) -> ProductModel[Any]:
    """Return a trajectory model's own Gaussians, or otherwise the first pass's."""
    return model if isinstance(model, ProductModel) else NormalizedHMM.of(first_pass.hmm)


def explanations(
    first_pass: FirstPass, model: Model, clips: Clips, batch: Batch, paths: Paths
) -> Iterator[Explanation]:
    """Yield an explanation for each of the paths through a batch of these clips."""
    reading = as_trajectory(first_pass, model)
    experts = reading.experts
    components = reading.hmm.components(batch.statics, paths.utterance, paths.states)
    for path, u in enumerate(paths.utterance):
        statics, states, chosen = batch.statics[u], paths.states[path], components[path]
        fits = frame_fits(first_pass, statics, states)
        words, _ = segments(first_pass, states, paths.labels[path], clips.times[u], fits)
        mean, covariances = experts.moments(chosen)
        yield Explanation(
            " ".join(first_pass.words(paths, path)), words, clips.times[u], statics, states,
            *reading.gaussians(chosen), mean, covariances[:, 0], experts.score(statics, chosen),
        )  # fmt: skip


def _end_to_end(parts: Sequence[Explanation]) -> Explanation:
    """Join the explanations of a recording's stretches. They are independent, so scores add."""
    arrays = {
        name: np.concatenate([getattr(each, name) for each in parts])
        for name, value in vars(parts[0]).items()
        if isinstance(value, np.ndarray)
    }
    return Explanation(
        text=" ".join(each.text for each in parts if each.text),
        words=tuple(word for each in parts for word in each.words),
        score=TrajectoryScore(*map(sum, zip(*(each.score for each in parts)))),
        **arrays,
    )
