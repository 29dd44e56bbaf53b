"""Collecting the sounds that a training set holds between its words, for the background model."""

import numpy as np

from deltaspeech.frontend.speech import Speech
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.runtime.shards import Shards

_MAX_FRAMES = 60_000  # of the utterances that are aligned for this, in all
_MIN_PAUSE_FRAMES = 10


def collect_pauses(clips: Shards[Clips], first_pass: FirstPass, frame_count: int) -> list[Speech]:
    """Return the pauses of a sample of `clips`, each amplified as if it were a clip of its own.

    `frame_count` is the number of frames in all the clips.
    """
    if first_pass.front_end.columns:
        return []
    step = max(frame_count // _MAX_FRAMES, 1)
    return [pause for part in clips.map(_find_pauses, first_pass, step) for pause in part]


def _find_pauses(clips: Clips, first_pass: FirstPass, step: int) -> list[Speech]:
    clips = clips.take(range(0, len(clips.utterances), step))
    paths, pauses = first_pass.align(clips).paths, []
    for index, states in zip(paths.utterance, paths.states):
        statics, times = clips.statics[index], clips.times[index]
        edges = np.flatnonzero(np.diff(first_pass.silent[states], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            if stop - start >= _MIN_PAUSE_FRAMES:
                amplified = first_pass.front_end.amplify(statics[start:stop], statics[:, 0].max())
                pauses.append(Speech(amplified, times[start:stop], np.ones(stop - start, bool)))
    return pauses
