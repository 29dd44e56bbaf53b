"""Decoding segments: the one search behind `recognize`, `stream`, `explain` and comparisons."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.protocol import Model
from deltaspeech.recognizer.background import BackgroundRatios, measure_runs
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.confidence import Calibration, Evidence
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass
from deltaspeech.recognizer.results import Recognition, recognitions, remove_words
from deltaspeech.recognizer.segment_batches import SegmentClips
from deltaspeech.runtime.blas import limit_blas_threads
from deltaspeech.trellis.graphs import Paths, Weights


class Decoded(NamedTuple):
    """The outcome of searching a batch. Keys are the indices of the clips that have a path."""

    clips: Clips
    batch: Batch
    paths: Paths  # ranked within each clip
    ratios: dict[int, BackgroundRatios]  # of the best path

    def is_accepted(self, index: int) -> bool:
        """Whether the clip is a whole utterance of the grammar, and not background."""
        if isinstance(self.clips, SegmentClips) and not self.clips.is_complete[index]:
            return False
        return index in self.ratios and self.ratios[index].total > 0


class SegmentResult(NamedTuple):
    recognition: Recognition  # without words, unless `is_accepted`
    is_accepted: bool
    is_speech: bool  # whether the grammar or other speech beat the non-speech state
    speech_mean: np.ndarray  # (D,) the mean statics of its active frames


@dataclass(frozen=True)
class Transcriber:
    """The parts of a recogniser that decide its results."""

    first_pass: FirstPass
    model: Model
    weights: Weights
    calibration: Calibration | None

    def decode(self, adapted: AdaptedClips) -> Decoded:
        """Search the grammar, and set each clip's best path against the background."""
        first_pass = self.first_pass
        batch = first_pass.free(adapted)
        count = first_pass.search.candidates
        paths = self.model.candidates(batch, first_pass.decoder, self.weights, count)
        ratios = first_pass.compare_with_background(adapted, paths.firsts())
        return Decoded(adapted.clips, batch, paths, ratios)

    def collect_evidence(self, decoded: Decoded) -> list[tuple[Recognition, Evidence | None]]:
        """Return each clip's best hypothesis, accepted or not, with its evidence if any."""
        first_pass, (clips, batch, paths, ratios) = self.first_pass, decoded
        is_pooled = np.bincount(clips.group)[clips.group] > 1
        best = paths.firsts()
        is_word = ~first_pass.silent[best.states.values]
        runs = measure_runs(best.states)
        state_counts = np.bincount(best.states.owners, is_word / runs)
        skip_counts = np.bincount(best.states.owners, is_word & (runs == 1))
        skipped = dict(zip(best.utterance.tolist(), skip_counts / np.maximum(state_counts, 1)))
        results = []
        for index, result in enumerate(recognitions(first_pass, clips, batch, paths, self.weights)):
            evidence = None
            if result.score is not None:
                evidence = Evidence(
                    posterior=result.alternatives[0][1],
                    fit=result.score,
                    words=result.words,
                    is_pooled=is_pooled[index],
                    ratios=ratios[index],
                    one_frame_fraction=skipped[index],
                )
            results.append((result, evidence))
        return results

    @limit_blas_threads()
    def recognize(self, clips: SegmentClips) -> list[SegmentResult]:
        """Normalise, adapt and decode the segments, and return a result for each."""
        decoded = self.decode(self.first_pass.adapt(clips))
        active, results = clips.statics.like(clips.active), []
        for index, (result, evidence) in enumerate(self.collect_evidence(decoded)):
            start, end = clips.spans[index]
            result = replace(result, start=start, end=end)
            if not decoded.is_accepted(index):
                result = replace(remove_words(result), confidence=0.0)
            elif evidence and self.calibration:
                result = replace(result, confidence=self.calibration.predict(evidence))
            ratios = decoded.ratios.get(index)
            is_speech = ratios is not None and ratios.nonspeech > min(ratios.total, 0)
            mean = clips.statics[index][active[index]].mean(0)
            results.append(SegmentResult(result, decoded.is_accepted(index), is_speech, mean))
        return results
