"""Everything that a report shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deltaspeech.experiment.report.examples import Example
from deltaspeech.experiment.report.question import Readings


class Contents(NamedTuple):
    """The mappings are by system, except those by utterance: `references` and `shown_ids`."""

    results: Mapping[str, Any]
    references: Mapping[str, Sequence[str]]
    hypotheses: Mapping[str, Mapping[str, Sequence[str]]]
    speakers: Mapping[str, Mapping[str, tuple[int, int]]]
    confusions: Mapping[str, Counter[tuple[str, str]]]
    autocorrelations: Mapping[str, np.ndarray]
    curves: Mapping[str, Sequence[Sequence[float]]]  # a training curve for each fold
    examples: Sequence[Example]
    shown_ids: Mapping[str, str]
    readings: Readings | None
