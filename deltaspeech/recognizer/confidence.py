"""The probability that a recognised text is right, from what the search saw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltaspeech.recognizer.background import BackgroundRatios
from deltaspeech.recognizer.segments import Segment
from deltaspeech.runtime.validation import check_array, require

_MIN_RIVAL_POSTERIOR = 1e-3  # left to rivals, which pruning may have removed
_USUAL_FIT = -2.0  # nats per frame
_SHORT_WORD_SECONDS = 0.3  # a word that lasts longer is no likelier to be right
TERM_COUNT = 11

# Without a calibration: the fit at which confidence is halved, and how quickly it falls there.
_DOUBTFUL_FIT, _FIT_SPREAD = -2.5, 0.6


class Evidence(NamedTuple):
    """What is known about a recognised text."""

    posterior: float  # among the candidates
    fit: float  # nats per frame of speech; 0 at best
    words: Sequence[Segment]
    is_pooled: bool  # whether it was normalised and adapted together with other utterances
    ratios: BackgroundRatios
    one_frame_fraction: float  # of its words' states, those that last a single frame

    def compute_terms(self) -> np.ndarray:
        """Return the (TERM_COUNT,) inputs of `Calibration`."""
        rivals = max(1 - self.posterior, _MIN_RIVAL_POSTERIOR)
        min_duration = min([_SHORT_WORD_SECONDS, *(word.end - word.start for word in self.words)])
        terms = [
            1,
            math.log(self.posterior / rivals),
            self.fit - _USUAL_FIT,
            math.log(max(len(self.words), 1)),
            math.log(min_duration / _SHORT_WORD_SECONDS),  # An inserted word is usually short.
            self.is_pooled,
            self.ratios.speech,
            self.ratios.gaussian,
            self.ratios.labelled,
            self.one_frame_fraction,
            self.ratios.pauses,
        ]
        return np.array(terms)


@dataclass(frozen=True)
class Calibration:
    """P(the text is right) = logistic(coefficients @ evidence.compute_terms()).

    `error_rates` has a row of (threshold, false rejects, false accepts) for a few thresholds: the
    fractions of held-out right answers that fall under it, and of impostors that reach it.
    """

    coefficients: np.ndarray  # of the leading terms: all of them, or six in formats 2 and 3
    error_rates: np.ndarray | None = None

    def predict(self, evidence: Evidence) -> float:
        terms = evidence.compute_terms()[: len(self.coefficients)]
        return _logistic(float((self.coefficients * terms).sum()))

    def check_stored(self) -> None:
        (count,) = check_array(self, "coefficients", (None,), -100, 100)
        require(0 < count <= TERM_COUNT, self, "coefficients", f"at most {TERM_COUNT} values")
        if self.error_rates is not None:
            check_array(self, "error_rates", (None, 3), 0, 1)


# Fitted to lists of words and phrases: Speech Commands, FSDD, AN4 and ARCTIC. It is the prior in
# training, and stands where there are no trials.
DEFAULT_CALIBRATION = Calibration(np.array([-0.9, 0.2, 0.16, 0, 0, -1.0, 0.45, 0.21, 0, -2.7, 1.5]))


def compute_rank_confidence(posterior: float, fit: float) -> float:
    """Return a value that only ranks, for an alignment or a model without a calibration."""
    return posterior * _logistic((fit - _DOUBTFUL_FIT) / _FIT_SPREAD)


def _logistic(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2
