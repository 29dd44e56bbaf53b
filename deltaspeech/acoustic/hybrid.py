"""`hybrid`: a neural network's state posteriors over their priors (Bourlard and Morgan, 1994)."""

from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from importlib.util import find_spec
from typing import Self

import numpy as np

from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.neural.network import Network
from deltaspeech.acoustic.neural.recent import Recent
from deltaspeech.acoustic.protocol import FrameModel
from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import check_array

_SCALE = 4.0  # at which the first pass's grammar weight, beam and transitions suit the scores
_PRIOR_SCALE = 0.6
_RECENT = Recent(2**26)  # about a quarter of an hour of speech


@dataclass(frozen=True)
class Hybrid(FrameModel):
    """A frame's score in state s is 4 (log p(s | statics) - 0.6 log p(s)).

    Only training needs torch.
    """

    windows: Windows
    network: Network
    log_priors: np.ndarray  # (states,) float32

    density_over = "augmented"

    @classmethod
    def check_installed(cls) -> None:
        if find_spec("torch") is None:
            raise InputError(
                "training the system hybrid needs PyTorch; in a clone of deltaspeech, run: "
                "pip install '.[neural]'"
            )

    @classmethod
    def train(cls, data: TrainingData, epochs: int = 0, width: int = 0, depth: int = 0) -> Self:
        """Train on the first pass's alignments. A size of 0 follows from the amount of data."""
        cls.check_installed()
        from deltaspeech.acoustic.neural.training import train_network

        return cls(*train_network(data, epochs, width, depth))

    @property
    def parameters(self) -> int:
        return sum(each.size for each in self.network) + self.log_priors.size

    def check_stored(self, n_states: int, n_statics: int) -> None:
        self.windows.check_stored()
        self.network.check_stored(len(self.windows) * n_statics, n_states)
        check_array(self, "log_priors", (n_states,), -100, 0, np.float32)

    def frame_scores(self, statics: np.ndarray) -> np.ndarray:
        return self._scores(statics, slice(None))

    def scores(self, statics: Ragged, wanted: Ragged, combine: str = "sum") -> Ragged:
        return Ragged.of([self._scores(*pair).ravel() for pair in zip(statics, wanted)])

    def _scores(self, statics: np.ndarray, states: np.ndarray | slice) -> np.ndarray:
        statics = np.ascontiguousarray(statics, np.float32)
        key = self._digest, sha256(statics.data).digest()
        summary = _RECENT.get(key, partial(self._summary, statics))
        scores = self.network.logits(summary[:, :-1], states)
        scores -= summary[:, -1:]
        scores -= _PRIOR_SCALE * self.log_priors[states]
        scores *= _SCALE
        return scores

    def _summary(self, statics: np.ndarray) -> np.ndarray:
        """Each frame's embedding, and then the log of its softmax's denominator."""
        embeddings = self.network.embeddings(self.windows.apply(statics))
        logits = self.network.logits(embeddings, slice(None))
        peak = logits.max(1, keepdims=True)
        logits -= peak
        return np.hstack([embeddings, peak + np.log(np.exp(logits, logits).sum(1, keepdims=True))])

    @cached_property
    def _digest(self) -> tuple[Windows, bytes]:
        return self.windows, sha256(b"".join(each.tobytes() for each in self.network)).digest()
