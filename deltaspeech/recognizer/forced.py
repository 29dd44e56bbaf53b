"""Aligning short clips to all of their words, and noticing where that goes badly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deltaspeech.acoustic.protocol import Decoder, FrameModel
from deltaspeech.corpus.headers import Measured
from deltaspeech.frontend.mel import DB
from deltaspeech.recognizer.clips import Clips, read_clips
from deltaspeech.recognizer.first_pass import FirstPass, TranscribedBatch
from deltaspeech.recognizer.results import Recognition, failure, recognitions
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.shards import Workers
from deltaspeech.trellis.graphs import Paths, Weights

_LOUD, _CLEAR = 15 * DB, 10 * DB  # below the clip's peak at most, and above its floor at least
_FEW = 3  # loud frames, which a click or the edge of a word can account for
_LOUD_SILENCE = 30.0  # nats against each loud frame of silence
# In nats: how far a frame of speech and one of silence may fall short without raising a doubt,
# and by how much more a run of them may do so in all.
_USUAL, _USUAL_SILENCE, _DOUBT = 7.5, 2.5, 60.0


def force_clips(
    measured: Sequence[Measured], first_pass: FirstPass, workers: Workers
) -> tuple[dict[str, Recognition], set[str]]:
    """Each clip's alignment or failure by id, and the ids of those that fit their text badly."""
    pooled = first_pass.unadapted is not None
    clips, problems = read_clips(measured, first_pass.front_end, pooled, workers)
    parts = track(clips.map(_force, first_pass), "Aligning", len(clips.handles))
    pairs = [pair for part in parts for pair in part]
    by_id = {item.utterance.id: item.utterance for item in measured}
    found = {name: failure(by_id[name], message) for name, message in problems}
    return found | {e.id: e for e, _ in pairs}, {e.id for e, is_poor in pairs if is_poor}


def _force(clips: Clips, first_pass: FirstPass) -> list[tuple[Recognition, bool]]:
    batch = first_pass.align(clips)
    paths = batch.paths if first_pass.front_end.columns else _guarded(clips, batch, first_pass)
    found = recognitions(first_pass, clips, batch, paths, Weights())
    hop = first_pass.front_end.hop
    return [(each, _is_poor(each, n, hop)) for each, n in zip(found, clips.statics.lengths)]


@dataclass(frozen=True)
class _QuietSilence(FrameModel):
    """The first pass's HMM, over statics whose added last column is 1 in the loud frames."""

    first_pass: FirstPass

    def frame_scores(self, statics: np.ndarray) -> np.ndarray:
        scores = self.first_pass.hmm.frame_scores(np.ascontiguousarray(statics[:, :-1]))
        return scores - _LOUD_SILENCE * statics[:, -1:] * self.first_pass.silent


def _guarded(clips: Clips, batch: TranscribedBatch, first_pass: FirstPass) -> Paths:
    """The batch's paths, found again where they call loud frames silence.

    Silence has the broadest density, so it takes whatever in a new voice no word's states know.
    """
    paths, level = batch.paths, clips.statics.like(clips.statics.values[:, 0])
    peak, floor = (
        each.reduceat(level.values, level.offsets[:-1]) for each in (np.maximum, np.minimum)
    )
    loud = level.like(level.values > np.maximum(peak - _LOUD, floor + _CLEAR)[level.owners])
    wrong = first_pass.silent[paths.states.values] & loud.take(paths.utterance).values
    is_faulty = np.bincount(paths.states.owners, wrong, len(paths)) > _FEW
    if not is_faulty.any():
        return paths
    faulty = paths.utterance[is_faulty]
    flagged = batch.statics.like(np.column_stack([batch.statics.values, loud.values]))
    again = Decoder(_QuietSilence(first_pass)).n_best(
        replace(batch, statics=flagged).take(faulty), 1
    )
    again = replace(again, utterance=faulty[again.utterance])
    kept = paths.take(np.flatnonzero(~np.isin(paths.utterance, again.utterance)))
    return (kept + again).ranked(Weights())


def _is_poor(found: Recognition, n_frames: int, hop: float) -> bool:
    """Whether there is no path, or its silence or some run of its units fits badly."""
    if found.score is None:
        return True
    frames = np.array([unit.end - unit.start for unit in found.units]) / hop
    fits = frames * [unit.score for unit in found.units]
    silence = found.score * frames.sum() - fits.sum() + _USUAL_SILENCE * (n_frames - frames.sum())
    running = np.cumsum(np.append(0.0, fits + _USUAL * frames))
    return min(silence, (running - np.maximum.accumulate(running)).min()) < -_DOUBT
