"""Finding training utterances whose transcripts do not match their audio."""

import math

import numpy as np

from deltaspeech.corpus.headers import Problem
from deltaspeech.recognizer.first_pass import FirstPass, TranscribedBatch
from deltaspeech.recognizer.segments import speech_fit, state_fits
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards

# In nats per frame: a fit worth a second look, and by how much other words must then do better.
_POOR_FIT, _CLEAR_GAIN = -3.0, 2.0
_SAMPLE = 64  # evenly spaced frames of an utterance, at most, on which its fit is measured


def find_problems(
    aligned: Shards[TranscribedBatch], first_pass: FirstPass, unreadable: list[Problem]
) -> list[tuple[str, str]]:
    """An id and a message for each training utterance that was left out or looks mislabelled."""
    doubtful = [each for part in aligned.map(_doubts, first_pass) for each in part]
    return [(name, message) for name, message in unreadable + doubtful]


def _doubts(batch: TranscribedBatch, first_pass: FirstPass) -> list[Problem]:
    """The utterances that have no path, and those that sound much more like other words."""
    forced, causes, poor = batch.paths, {}, {}
    for u in np.setdiff1d(np.arange(len(batch.utterances)), forced.utterance):
        causes[u] = "left out: too short for its transcript, or unlike it"
    for path, (u, states) in enumerate(zip(forced.utterance, forced.states)):
        frames = first_pass.hmm.frames(Ragged.of([batch.statics[u]])).values
        step = math.ceil(len(states) / _SAMPLE)
        fits, sample = state_fits(first_pass.hmm, frames[::step]), states[::step]
        if speech_fit(first_pass, fits[np.arange(len(sample)), sample], sample) < _POOR_FIT:
            poor[u] = forced.acoustic[path]
    if poor:
        chosen = np.array(list(poor))
        free = first_pass.decoder.n_best(batch.take(chosen).following(first_pass.graphs), 1)
        for path, u in enumerate(chosen[free.utterance]):
            if free.acoustic[path] - poor[u] > _CLEAR_GAIN * len(batch.statics[u]):
                heard = " ".join(first_pass.words(free, path))
                causes[u] = (
                    f"kept, but sounds more like {heard!r} than {batch.utterances[u].text!r}"
                )
    return [
        Problem(batch.utterances[u].id, f"{batch.utterances[u].source}: {causes[u]}")
        for u in sorted(causes)
    ]
