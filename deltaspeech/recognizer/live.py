"""Recognising audio as it arrives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.corpus.utterance import Utterance
from deltaspeech.frontend.audio import as_channels
from deltaspeech.frontend.channels import Mixer
from deltaspeech.frontend.sources import as_rate
from deltaspeech.recognizer.endpointing import AudioSegment, Endpointer
from deltaspeech.recognizer.results import Recognition, rejecting
from deltaspeech.recognizer.segment_batches import SegmentClips
from deltaspeech.recognizer.transcriber import Transcriber

_SOURCE = Utterance("stream", Path("stream"))


class RecognitionStream:
    """Made by `Recognizer.stream`. The recognitions do not depend on how the audio is divided.

    Their ids are ``stream-1``, ``stream-2`` and so on, and their times count from the first sample.
    """

    def __init__(self, transcriber: Transcriber, sample_rate: int, reject: float) -> None:
        self._transcriber = transcriber
        self._rate = as_rate(sample_rate)
        self._reject = reject
        self._restart()
        # A rising buzz loads the kernels and compiles the graphs, so that no utterance waits.
        seconds = np.arange(self._rate) / self._rate
        self.push(np.pad(seconds**4 * (seconds * 100 % 1 - 0.5), (0, self._rate // 2)))
        self.flush()

    def push(self, samples: ArrayLike) -> list[Recognition]:
        """Return a recognition for each utterance that these samples end."""
        segments = self._endpointer.push(self._mixer.mix(as_channels(samples)))
        return self._recognize_segments(segments + self._endpointer.poll())

    def flush(self) -> list[Recognition]:
        """Return any utterance that is under way. The next `push` starts a new recording."""
        recognitions = self._recognize_segments(self._endpointer.flush())
        self._restart()
        return recognitions

    def _restart(self) -> None:
        self._mixer = Mixer()
        self._endpointer = Endpointer(self._transcriber.first_pass, self._rate)
        self._count = 0

    def _recognize_segments(self, segments: list[AudioSegment]) -> list[Recognition]:
        recognitions = []
        for segment in segments:
            clips = SegmentClips.from_groups([[(_SOURCE, segment)]])
            (result,) = self._transcriber.recognize(clips)
            if result.is_accepted:
                self._count += 1
                recognition = rejecting(result.recognition, self._reject)
                recognitions.append(replace(recognition, id=f"stream-{self._count}"))
        return recognitions
